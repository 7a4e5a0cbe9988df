"""A brute-force model of the runs and lineage that a set of OpenLineage events implies."""

from dataclasses import dataclass, field

_TERMINAL_EVENT_TYPES = ["COMPLETE", "ABORT", "FAIL"]


@dataclass
class Run:
    """A run, or static lineage if `id` is None. `events` is sorted by event time."""

    id: str | None
    events: list = field(default_factory=list)
    inputs: set = field(default_factory=set)
    outputs: set = field(default_factory=set)

    @property
    def job(self):
        return ("job", self.events[0]["job"]["namespace"], self.events[0]["job"]["name"])

    @property
    def started_at(self):
        return min(
            (event["eventTime"] for event in self.events if event.get("eventType") == "START"), default=None
        )

    @property
    def earliest_time(self):
        return self.started_at or self.events[0]["eventTime"]

    @property
    def end_time_and_state(self):
        """`(end_time, state)`. `end_time` is None for a run without a terminal event."""
        terminal_events = [event for event in self.events if event.get("eventType") in _TERMINAL_EVENT_TYPES]
        if self.id is None:
            return self.earliest_time, None
        last = max(
            terminal_events,
            key=lambda event: (event["eventTime"], _TERMINAL_EVENT_TYPES.index(event["eventType"])),
            default=None,
        )
        return (last["eventTime"], last["eventType"]) if last else (None, "RUNNING")


class ReferenceModel:
    def __init__(
        self, connector_events, get_dataset_key=lambda connector, namespace, name: (namespace, name)
    ):
        """Take `(connector, event)` pairs. Times are compared as strings, so all must have one format."""
        self._get_dataset_key = get_dataset_key
        self._resolve_aliases(connector_events)
        self.edge_time_ranges, self.column_edges, self.facets, runs = {}, set(), {}, {}
        for index, (connector, event) in enumerate(
            sorted(connector_events, key=lambda pair: pair[1]["eventTime"])
        ):
            inputs, outputs = (
                {self.get_node(connector, dataset) for dataset in event.get(side, [])}
                for side in ("inputs", "outputs")
            )
            for dataset in _list_datasets(event):
                node, lineage = self.get_node(connector, dataset), _get_column_lineage(dataset)
                self.facets.setdefault(node, {}).update(dataset.get("facets", {}))
                for column, sources in lineage["fields"].items():
                    for source in sources["inputFields"] + lineage.get("dataset", []):
                        inputs.add(source_node := self.get_node(connector, source))
                        self.column_edges.add(((*source_node, source["field"]), (*node, column)))
            if "job" in event:
                run_id = event["run"]["runId"].lower() if "run" in event else None
                run = runs.setdefault(run_id or index, Run(run_id))
                run.events.append(event)
                run.inputs |= inputs
                run.outputs |= outputs
                job = ("job", event["job"]["namespace"], event["job"]["name"])
                for edge in [(node, job) for node in inputs] + [(job, node) for node in outputs]:
                    self.edge_time_ranges[edge] = (
                        self.edge_time_ranges.get(edge, (event["eventTime"],))[0],
                        event["eventTime"],
                    )
        self.runs = list(runs.values())
        self.jobs = {run.job for run in self.runs}
        self.datasets = {("dataset", *key) for key in self._canonical_keys.values()}

    def get_node(self, connector, dataset):
        return "dataset", *self._canonical_keys[
            self._get_dataset_key(connector, dataset["namespace"], dataset["name"])
        ]

    def get_last_write_time(self, dataset):
        end_times = [
            run.end_time_and_state[0]
            for run in self.runs
            if dataset in run.outputs and run.end_time_and_state[1] == "COMPLETE"
        ]
        return max(end_times, default=None)

    def select_runs(self, at=None, **window):
        runs = [run for run in self.runs if run.inputs or run.outputs]
        if at:
            return list(
                {
                    run.job: run
                    for run in sorted(runs, key=lambda run: run.earliest_time)
                    if run.earliest_time <= at
                }.values()
            )
        if window:
            return [
                run
                for run in runs
                if run.earliest_time <= window["to"] and (run.end_time_and_state[0] or "9") >= window["from"]
            ]
        return runs

    def traverse_datasets(self, start, direction, depth, **time_filter):
        if direction == "both":
            return self.traverse_datasets(start, "upstream", depth, **time_filter) | self.traverse_datasets(
                start, "downstream", depth, **time_filter
            )
        edges, visited = set(), {start}
        for _ in range(depth):
            expanded = set(visited)
            for run in self.select_runs(**time_filter):
                sources, targets = (
                    (run.inputs, run.outputs) if direction == "downstream" else (run.outputs, run.inputs)
                )
                if sources & expanded or run.job == start:
                    edges |= {(node, run.job) for node in sources & expanded}
                    edges |= {(run.job, node) for node in targets}
                    visited |= targets
        return edges if direction == "downstream" else {(target, source) for source, target in edges}

    def traverse_columns(self, start, depth):
        edges, visited = set(), {start}
        for _ in range(depth):
            edges |= {edge for edge in self.column_edges if edge[0] in visited}
            visited |= {target for _, target in edges}
        return edges

    def _resolve_aliases(self, connector_events):
        """Map each dataset key to the lowest-ranked key among those that symlinks join it with."""
        ranks, alias_pairs = {}, []
        for connector, event in connector_events:
            for event_dataset in _list_datasets(event):
                lineage = _get_column_lineage(event_dataset)
                sources = [
                    source for column in lineage["fields"].values() for source in column["inputFields"]
                ] + lineage.get("dataset", [])
                links = event_dataset.get("facets", {}).get("symlinks", {}).get("identifiers", [])
                for dataset in (event_dataset, *sources, *links):
                    rank = ranks.setdefault((connector, dataset["namespace"], dataset["name"]), [True, True])
                    if any(dataset is link for link in links):
                        rank[1] &= dataset["type"] != "TABLE"
                        alias_pairs.append(
                            [
                                self._get_dataset_key(connector, alias["namespace"], alias["name"])
                                for alias in (event_dataset, dataset)
                            ]
                        )
                    else:
                        rank[0] = False
        groups = {self._get_dataset_key(*name): {self._get_dataset_key(*name)} for name in ranks}
        for first_key, second_key in alias_pairs:
            groups |= dict.fromkeys(merged := groups[first_key] | groups[second_key], merged)
        self._canonical_keys = {
            key: min(
                (rank, self._get_dataset_key(*name))
                for name, rank in ranks.items()
                if self._get_dataset_key(*name) in group
            )[1]
            for key, group in groups.items()
        }


def _list_datasets(event):
    return [*event.get("inputs", []), *event.get("outputs", [])] if "job" in event else [event["dataset"]]


def _get_column_lineage(dataset):
    return dataset.get("facets", {}).get("columnLineage") or {"fields": {}}


def get_node_key(node):
    return tuple(node[key] for key in ("kind", "namespace", "name", "column") if key in node)
