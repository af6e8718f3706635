"""The usual slips with addresses. A call takes any address as a `void*`, so the compiler lets them through."""

from collections.abc import Iterable

from cuda_clinic.hosts.cpp.api.state import State
from cuda_clinic.runtime.places import Range


def explain_addresses(state: State, since: int, addresses: Iterable[int]) -> None:
    """If a call got the address of a pointer, a vector or a symbol, say so in the findings from number `since` on."""
    for buffer in dict.fromkeys(filter(None, map(state.host.buffer, addresses))):
        if buffer.contents is None or buffer.contents.is_sequence:
            continue
        name, kind = buffer.name, state.host.info.type(buffer.contents.type)
        if buffer.address in state.host.device_variables:
            reason = f"In host code `{name}` gives no device address. It only serves the calls that take a symbol."
        elif kind.kind == "pointer":
            reason = f"`{name}` is a pointer, so `&{name}` is the address of that variable, not of what it points to."
        elif kind.is_library and kind.name.startswith("vector<"):
            reason = f"`&{name}` is the address of the vector's own bookkeeping. Its elements lie elsewhere."
        else:
            continue
        for finding in ("out-of-bounds", "host-pointer", "invalid-free"):
            state.runtime.explain(since, finding, buffer.title, reason)


def check_slot(state: State, slot: int) -> None:
    """Report a place for an allocation's address that cannot be a pointer variable."""
    span, (name, key) = Range.at(state.runtime, slot, 8), state.host.slot(slot)
    kind, rule = state.host.info.type(key), "It needs the address of a pointer variable, as `&` gives."
    if slot and not span.owner and not span.pageable:
        headline = f"`{state.function}` was given a pointer to nothing where it stores its result"
        state.runtime.report("invalid-pointer", [headline, f"The address {span.whereabouts}.", rule])
    elif kind.kind == "number" and kind.name in ("f4", "f8", "i4", "u4"):
        headline = f"`{state.function}` stores the new address in `{name}`, which is no pointer"
        state.runtime.report("invalid-pointer", [headline, rule], "warning")
