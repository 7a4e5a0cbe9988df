"""Masking rules of version 2: the traversal of an event, a lab event or a snapshot."""

from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any

from thalweg_schemas import lossless_json
from thalweg_schemas.json_schema import JsonPath
from thalweg_schemas.records.control import MaskingRules
from thalweg_schemas.validation_issues import IssueCode
from thalweg_streams.transform.issues import ValidationReport
from thalweg_streams.transform.masking.assignments import Context
from thalweg_streams.transform.masking.commands import find_argument_secrets
from thalweg_streams.transform.masking.names import Certainty, NameClassifier, SecretName
from thalweg_streams.transform.masking.nested_values import inherit_name
from thalweg_streams.transform.masking.prefilter import Prefilter
from thalweg_streams.transform.masking.spans import MASK, Span, create_tagged_mask, merge_spans, replace_spans
from thalweg_streams.transform.masking.structure import (
    CODE_LANGUAGES,
    CONTEXTS_BY_KEY,
    STRUCTURAL_KEYS,
    has_identifier_keys,
    is_constrained_value,
)
from thalweg_streams.transform.masking.text import TextMasker
from thalweg_streams.transform.masking.values import has_digit_or_symbol, is_credential
from thalweg_streams.transform.masking.workspace_rules import WorkspacePatterns

# Deeper down, encoding each subtree for the prefilter would cost more than it saves.
_MAX_PREFILTER_DEPTH = 4
_LABEL_KEYS = ("name", "key", "Name", "Key", "ParameterKey")
_VALUE_KEYS = ("value", "Value", "ParameterValue")


class Version2Masker:
    def __init__(self, rules: MaskingRules, identity_key: bytes) -> None:
        patterns = WorkspacePatterns(rules.patterns)
        self.identity_key = identity_key
        self.names = NameClassifier(rules.names)
        self.text_masker = TextMasker(self.names, patterns)
        self.prefilter = Prefilter(self.text_masker, self.names, patterns)

    def mask_openlineage_event(self, event: dict[str, Any], encoded: bytes, report: ValidationReport) -> bool:
        return self.mask_document(event, encoded, report)[1]

    def mask_document(self, document: Any, encoded: bytes, report: ValidationReport) -> tuple[Any, bool]:
        if not self.prefilter.may_contain_secret(encoded):
            return document, False
        warning_count = report.warning_count
        document = _Traversal(self, report).mask_value(document, (), "", None, Context.TEXT)
        return document, report.warning_count > warning_count


class _Traversal:
    """Masks objects and arrays in place, and adds one warning for each changed value."""

    def __init__(self, masker: Version2Masker, report: ValidationReport) -> None:
        self._names = masker.names
        self._prefilter = masker.prefilter
        self._text_masker = masker.text_masker
        self._identity_key = masker.identity_key
        self._report = report

    def mask_value(
        self, value: Any, path: JsonPath, key: str, name: SecretName | None, context: Context
    ) -> Any:
        """`key` is the nearest member name, and `name` the secret name that applies to `value`, if any."""
        if isinstance(value, dict | list):
            is_prefiltered = name is None and 0 < len(path) <= _MAX_PREFILTER_DEPTH
            if is_prefiltered and not self._prefilter.may_contain_secret(lossless_json.encode(value)):
                return value
            if isinstance(value, dict):
                self._mask_object(value, path, name)
            else:
                self._mask_array(value, path, key, name, context)
            return value
        masked = value
        if isinstance(value, str):
            masked = self._mask_string(value, key, name, context)
        elif name and _is_secret_number(name, value):
            masked = self._create_mask(str(value), context)
        if masked != value:
            self._warn(path, context)
        return masked

    def _warn(self, path: JsonPath, context: Context) -> None:
        consequence = ", and that changes the identity" if context is Context.IDENTITY else ""
        self._report.add_warning(
            path, f"held a credential, which was masked{consequence}", IssueCode.CREDENTIAL_MASKED
        )

    def _create_mask(self, secret: str, context: Context) -> str:
        return create_tagged_mask(secret, self._identity_key) if context is Context.IDENTITY else MASK

    def _mask_string(self, value: str, key: str, name: SecretName | None, context: Context) -> str:
        if is_constrained_value(key, value) or (key in ("PWD", "OLDPWD") and value.startswith("/")):
            return value
        if name and is_credential(name, value):
            return self._create_mask(value, context)
        return self._text_masker.mask_text(value, context, self._identity_key)

    def _mask_object(self, node: dict[str, Any], path: JsonPath, parent_name: SecretName | None) -> None:
        self._mask_keys(node, path)
        are_identifiers = has_identifier_keys(path)
        for key, value in node.items():
            label, name = key, None
            if not are_identifiers or isinstance(value, str):
                label, name = self._classify_member(node, key, path, parent_name)
            context = CONTEXTS_BY_KEY.get(key, Context.TEXT)
            if key == "sourceCode" and str(node.get("language")).lower() in CODE_LANGUAGES:
                context = Context.CODE
            node[key] = self.mask_value(value, (*path, key), label, name, context)

    def _classify_member(
        self, node: dict[str, Any], key: str, path: JsonPath, parent_name: SecretName | None
    ) -> tuple[str, SecretName | None]:
        """Return the name under which `node[key]` is assigned, and its classification."""
        # A tag such as {"key": "secret", "value": "high"} classifies data.
        if key in _VALUE_KEYS and "tags" not in path[-2:]:
            for label in map(node.get, _LABEL_KEYS):
                if isinstance(label, str) and (name := self._names.classify(label)):
                    return label, name
        value = node[key]
        name = self._names.classify(key) if "://" not in key else None
        if key in STRUCTURAL_KEYS and not isinstance(value, str) and key not in _VALUE_KEYS:
            name = None
        if name and isinstance(value, dict) and key.lower().endswith("token"):
            name = name._replace(certainty=Certainty.POSSIBLE) if name.certainty is Certainty.LIKELY else name
        inherited = parent_name and inherit_name(parent_name, key)
        if inherited and key in _LABEL_KEYS and any(value_key in node for value_key in _VALUE_KEYS):
            inherited = None
        return key, max(name, inherited) if name and inherited else name or inherited

    def _mask_keys(self, node: dict[str, Any], path: JsonPath) -> None:
        masked_keys = {key: self._mask_key(key) for key in node if key not in STRUCTURAL_KEYS}
        masked_keys = {key: masked for key, masked in masked_keys.items() if masked != key}
        if not masked_keys:
            return
        key_counts = Counter(masked_keys.get(key, key) for key in node)
        used_keys = set(key_counts)
        for key, masked in masked_keys.items():
            self._report.add_warning(
                path,
                "had a credential in the name of a member, which was masked",
                IssueCode.CREDENTIAL_MASKED,
            )
            if key_counts[masked] > 1:
                # Keys that differ in a password alone must not overwrite each other.
                masked = self._mask_key(key, tag_passwords=True)
                while masked in used_keys:
                    masked = create_tagged_mask(masked + key, self._identity_key)
                used_keys.add(masked)
                masked_keys[key] = masked
        members = {masked_keys.get(key, key): value for key, value in node.items()}
        node.clear()
        node.update(members)

    def _mask_key(self, key: str, tag_passwords: bool = False) -> str:
        return self._text_masker.mask_text(key, Context.IDENTITY, self._identity_key, tag_passwords)

    def _mask_array(
        self, items: list[Any], path: JsonPath, key: str, name: SecretName | None, context: Context
    ) -> None:
        spans: dict[int, list[Span]] = defaultdict(list)
        if len(items) > 1 and name is None:
            arguments = [item if isinstance(item, str) else "" for item in items]
            for index, span in find_argument_secrets(arguments, self._names):
                spans[index].append(span)
        pair_name = self._classify_pair(items, path)
        for index, item in enumerate(items):
            item_path, item_name = (*path, index), pair_name if pair_name and index == 1 else name
            if index in spans:
                identity_key = self._identity_key if context is Context.IDENTITY else None
                item = replace_spans(item, merge_spans(spans[index]), identity_key)
                items[index] = self._mask_string(item, key, item_name, context)
                self._warn(item_path, context)
            else:
                items[index] = self.mask_value(item, item_path, key, item_name, context)

    def _classify_pair(self, items: list[Any], path: JsonPath) -> SecretName | None:
        """Classify an item of a list of [name, value] pairs. Two column names are no such pair."""
        match items:
            case [str(label), str(value)] if path and isinstance(path[-1], int):
                if label.count(".") > 1 or has_digit_or_symbol(value):
                    return self._names.classify(label)
        return None


def _is_secret_number(name: SecretName, value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | Decimal) or value in (0, 1):
        return False
    if name.certainty is Certainty.CERTAIN:
        return True
    # Under `pass`, a number is a count.
    return name == SecretName(Certainty.LIKELY) and isinstance(value, int) and value >= 1000
