"""Which of a protocol's endpoints each dataset is judged on."""

from collections.abc import Mapping
from typing import NamedTuple

from audit.errors import suggestion
from audit.protocol.reading import ProtocolFile
from audit.protocol.resolved import DataFacts, Endpoint
from audit.protocol.schema import DEFAULT_ENDPOINTS
from audit.stats.catalogue import SCALED, endpoint_metrics, is_per_probe, is_share


class Endpoints(NamedTuple):
    rules: dict[str, Endpoint]
    untested: list[str]


def choose_endpoints(file: ProtocolFile, data: Mapping[str, DataFacts]) -> dict[str, Endpoints]:
    """An endpoint about a probe or a class applies where that exists, and is listed as untested elsewhere."""
    stated, complain = file.entry.endpoints, file.document.complain
    chosen = {name: Endpoints({}, []) for name in file.entry.datasets}
    metrics = {name: endpoint_metrics(data[name].classes, list(data[name].probes), True) for name in chosen}
    # A rule for one probe comes after, and so replaces, the rule for all.
    for endpoint, rule in sorted((stated or DEFAULT_ENDPOINTS).items(), key=lambda item: ":" in item[0]):
        place = ("endpoints", endpoint)
        rows = {name: _rows(endpoint, data[name], metrics[name]) for name in chosen}
        if not any(rows.values()):
            if stated:
                complain(place, _unknown(endpoint, [metric for own in metrics.values() for metric in own]))
            continue
        if is_share(endpoint) and (rule.margin or rule.veto or 0) >= 1:
            complain(
                place, f"any model would meet this margin for '{endpoint}'. One percentage point is 0.01."
            )
        for name, own in chosen.items():
            uncalibrated = endpoint.startswith(SCALED) and "cal" not in data[name].rows
            if rows[name] and not uncalibrated:
                own.rules.update(dict.fromkeys(rows[name], rule))
                continue
            own.untested.append(endpoint)
            if stated and rows[name]:
                complain(place, f"'{endpoint}' needs a cal split, and dataset '{name}' has none.")
            for metric in metrics[name].keys() - (stated or DEFAULT_ENDPOINTS).keys():
                if metric.casefold() == endpoint.casefold():
                    complain(place, f"dataset '{name}' spells it '{metric}'. List that endpoint too.")
    file.document.raise_problems()
    for name in (name for name, own in chosen.items() if not own.rules):
        complain(("endpoints",), f"no endpoint applies to dataset '{name}'.")
    file.document.raise_problems()
    return chosen


def _rows(endpoint: str, data: DataFacts, metrics: Mapping[str, bool]) -> list[str]:
    if is_per_probe(endpoint) and ":" not in endpoint:
        return [f"{endpoint}:{probe}" for probe in data.probes]
    return [endpoint] if endpoint in metrics else []


def _unknown(endpoint: str, metrics: list[str]) -> str:
    if is_per_probe(endpoint) and ":" not in endpoint:
        return f"'{endpoint}' needs a probe, and no dataset has one."
    bare = [metric.split(":")[0] for metric in metrics if is_per_probe(metric)]
    return f"unknown endpoint '{endpoint}'. {suggestion(endpoint, [*metrics, *bare])}"
