"""Credentials that a program takes by position or by a short option, in text or in an argument list."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thalweg_streams.transform.masking.literals import read_quoted
from thalweg_streams.transform.masking.names import PASSWORD, NameClassifier
from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.values import is_credential

# Short options are matched after the prefilter has replaced quotes with spaces.
COMMAND_KEYWORDS = (
    *(" -p", " -u", " -a", " -w", " -k", " -b", "curl", "pass", "sqlplus", "sqlldr", "pdp", "rman target"),
    "redis-cli",
)


class _Program(NamedTuple):
    options: tuple[str, ...] = ()  # their value is a password, attached or in the next argument
    attached_options: tuple[str, ...] = ()  # `mysql -p name` prompts, and `name` is a database
    login_options: tuple[str, ...] = ()  # their value is a user, a delimiter and a password
    subcommand: str = ""  # the options apply after it only
    has_oracle_login: bool = False


_PROGRAM_GROUPS = {
    "mysql mysqldump mysqladmin mysqlimport mysqlsh mysqlcheck mariadb mariadb-dump 7z 7za": _Program(
        attached_options=("-p",)
    ),
    "sshpass mongo mongosh mongodump mongorestore mongoexport mongoimport beeline cqlsh": _Program(("-p",)),
    "docker podman buildah skopeo helm oras nerdctl az oc cf": _Program(("-p",), subcommand="login"),
    "sqlcmd bcp osql isql tsql zip unzip mosquitto_pub mosquitto_sub": _Program(("-P",)),
    "redis-cli valkey-cli": _Program(("-a",)),
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami vsql": _Program(("-w",)),
    "openssl": _Program(("-k", "-K"), login_options=("-pass", "-passin", "-passout", "-password")),
    "twine snowsql": _Program(("-p",)),
    "curl": _Program(("--oauth2-bearer",), login_options=("-u", "-U", "--user", "--proxy-user", "-b")),
    "lftp": _Program(login_options=("-u",)),
    "smbclient": _Program(login_options=("-U",)),
    "http https": _Program(login_options=("-a",)),
    "sqlplus sqlldr expdp impdp rman": _Program(has_oracle_login=True),
}
_MAX_DEPTH = 3
_PROGRAMS = {name: program for names, program in _PROGRAM_GROUPS.items() for name in names.split()}
_PROGRAM = re.compile(rf"(?<![\w.-])(?:{'|'.join(_PROGRAMS)})(?:\.exe)?(?=[\s'\"]|\\['\"])", re.ASCII)
# Arguments are separated as in a shell, or as in the text of a list such as ['mysql', '-u', 'app'].
_SEPARATOR = re.compile(r"""(?:\\?['"],\s*+|\\?['"]?(?:[ \t]|\\\r?\n)++)""")
_BARE_ARGUMENT = re.compile(
    r"""(?:\{\{[^{}]{0,256}+\}\}|\$\([^()]{0,256}+\)|[^\s'"|;&\\]|[|;&](?=\w)|\\[^\s'"])++"""
)
_LOGIN = re.compile(r"(?!env:|file:|fd:)[^:%,=]*+[:%,=](.+)", re.DOTALL)
_ORACLE_LOGIN = re.compile(
    r"""(?:(?i:userid)=)?['"]?[\w$#{}]++/(?!.*\.sql\Z)(['"][^'"]++|[^@\s/]++)""", re.ASCII
)
_CLUSTERED_USER_OPTION = re.compile(r"-[sSkLfvi]++u")
_PIPED_PASSWORD = re.compile(
    r"""\b(?:echo|printf)(?: -n| ['"]?%s['"]?)? ++(?:'([^']{1,512}+)'|"([^"]{1,512}+)"|([^\s|]{1,512}+))"""
    r" *+\|[^|;\n]{0,256}?(?:--password-stdin|--with-token)"
)


def find_command_secrets(text: str, depth: int = 0) -> Iterator[Span]:
    """Yield the credentials of the command lines in `text`."""
    position = 0
    while program := _PROGRAM.search(text, position):
        bounds = [program.span(), *_split_arguments(text, program.end())]
        for index, span in _find_program_secrets([text[start:end] for start, end in bounds]):
            offset = bounds[index][0]
            yield Span(offset + span.start, offset + span.end, is_password=True)
        # A quoted argument can be a command itself, as in `docker run image sh -c '...'`.
        for start, end in bounds[1:]:
            if depth < _MAX_DEPTH and " " in (argument := text[start:end]):
                yield from _find_nested_secrets(argument, start, depth + 1)
        position = bounds[-1][1]
    for match in _PIPED_PASSWORD.finditer(text):
        if is_credential(PASSWORD, match[group := match.lastindex or 0]):
            yield Span(*match.span(group), is_password=True)


def _find_nested_secrets(argument: str, offset: int, depth: int) -> Iterator[Span]:
    for span in find_command_secrets(argument, depth):
        yield Span(offset + span.start, offset + span.end, is_password=True)


def _split_arguments(text: str, position: int) -> Iterator[tuple[int, int]]:
    """Yield the bounds of each argument, without its enclosing quotes, up to the end of the command."""
    while separator := _SEPARATOR.match(text, position):
        start = separator.end()
        if text.startswith(("'", '"', "\\'", '\\"'), start) and (literal := read_quoted(text, start)):
            start, position = literal
        elif word := _BARE_ARGUMENT.match(text, start):
            position = word.end()
            # The quoted rest of `-p'two words'` belongs to the argument.
            if (word[0].endswith((":", "/", "=")) or len(word[0]) == 2) and (
                rest := read_quoted(text, position)
            ):
                position = rest.end if rest.end > rest.start else position
        else:
            return
        yield start, position


def find_argument_secrets(arguments: Sequence[str], names: NameClassifier) -> Iterator[tuple[int, Span]]:
    """Yield the index of each item of an argument list that holds a credential, and the span within it."""
    yield from _find_program_secrets(arguments)
    for index, option in enumerate(arguments[:-1]):
        if option.startswith("-") and "=" not in option and " " not in option:
            value, name = arguments[index + 1], names.classify(option.lstrip("-"))
            if name and not value.startswith("--") and is_credential(name, value):
                yield index + 1, Span(0, len(value), name.is_password)


def is_program(argument: str) -> bool:
    return _get_program(argument) is not None


def _get_program(argument: str) -> _Program | None:
    return _PROGRAMS.get(argument.rpartition("/")[2].removesuffix(".exe"))


def _find_program_secrets(arguments: Sequence[str]) -> Iterator[tuple[int, Span]]:
    program, is_active, consumed_index = None, False, -1
    for index, argument in enumerate(arguments):
        if index == consumed_index:
            continue
        # An option's value can look like a program, as in `docker run --name mysql -p3306:3306`.
        is_value = program is not None and arguments[index - 1] in ("--name", "-h", "-u", "-d", "--host")
        if not is_value and (next_program := _get_program(argument)):
            program, is_active = next_program, not next_program.subcommand
        elif program and not is_active:
            is_active = argument == program.subcommand
        elif program and (location := _find_password(program, arguments, index)):
            consumed_index, start, end = location
            value = arguments[consumed_index]
            start += value.startswith(("'", '"'), start)
            end -= (
                end - start > 1
                and value[start - 1 : start] in ("'", '"')
                and value[end - 1] == value[start - 1]
            )
            if is_credential(PASSWORD, value[start:end]):
                yield consumed_index, Span(start, end, is_password=True)
            # A program takes one password. A later -p belongs to what it runs: `sshpass -p x ssh -p22`.
            is_active = bool(program.login_options)


def _find_password(program: _Program, arguments: Sequence[str], index: int) -> tuple[int, int, int] | None:
    """Return the argument index and the bounds of the password that `arguments[index]` introduces."""
    argument = arguments[index]
    if program.has_oracle_login:
        login = _ORACLE_LOGIN.match(argument)
        return (index, *login.span(1)) if login else None
    if argument in ("ssh", "scp", "sftp", "rsync"):
        return index, 0, 0
    if program.login_options and _CLUSTERED_USER_OPTION.fullmatch(argument):
        argument = "-u"
    if argument in program.options or argument in program.login_options:
        option, index, start = argument, index + 1, 0
        if index == len(arguments) or arguments[index].startswith("-"):
            return None
    elif (option := argument.partition("=")[0]) in program.login_options:
        start = len(option) + 1
    elif len(argument) > 2 and program is not _PROGRAMS["openssl"]:
        option, start = argument[:2], 2
    else:
        return None
    if option in program.login_options:
        login = _LOGIN.match(arguments[index], start)
        return (index, *login.span(1)) if login else None
    is_password_option = option in program.options or option in program.attached_options
    return (index, start, len(arguments[index])) if is_password_option else None
