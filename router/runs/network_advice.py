"""Name the proxy and the CA variable in a failure that either of them may have caused."""

import re
from collections.abc import Iterable

from receipts.records import Failure
from router.errors import FailureKind, ModelbindError, failure
from router.runs.prepare import Prepared

_WEB_PAGE = re.compile(r"<html|<!doctype|403 page", re.IGNORECASE)


def with_network_advice(found: Failure, prepared: Prepared, notes: Iterable[str]) -> Failure:
    """The run's `notes` hold whatever the tap met, which is often plainer than a CLI's message."""
    load_wire = prepared.route.via.spec.load_wire
    if found.kind not in (FailureKind.AUTH, FailureKind.NETWORK) or not load_wire:
        return found
    try:
        traffic = load_wire().traffic(prepared.launch)
    except ModelbindError:
        return found
    met = " ".join(notes)
    proxies = {traffic.network.proxy_for(host) for host in traffic.model_hosts}
    proxy = ", ".join(sorted({str(it.origin) for it in proxies if it}))
    ask_proxy = f"check that the proxy {proxy} lets requests through to the model's host"
    if found.kind == FailureKind.AUTH:
        refused = "403" in found.message
        if _WEB_PAGE.search(found.message) or (refused and _WEB_PAGE.search(met)):
            sender = f"the proxy {proxy}" if proxy else "a firewall or gateway"
            found = failure(FailureKind.NETWORK, f"{sender} answered with a page that blocks it")
            return found.model_copy(update={"fix": ask_proxy}) if proxy else found
        fix = f"{ask_proxy}; if it does, {found.fix}" if refused and proxy else found.fix
        return found.model_copy(update={"fix": fix})
    name_ca = f"name the CA that signs its certificate in {traffic.ca_variables[0]}"
    if "certificate" in f"{found.message} {met}":
        return found.model_copy(update={"fix": f"if you trust that proxy or host, {name_ca}"})
    if proxy:
        return found.model_copy(update={"fix": f"{ask_proxy}; if it inspects TLS, {name_ca}"})
    return found
