"""Stopping the watches logs no traceback for a stream that is cut short, but does for a fault."""

import asyncio

from capz_bastion.controller.watches import run_to_a_quiet_end


def test_only_the_error_of_a_stream_that_is_being_closed_is_dropped(caplog):
    async def stream():
        try:
            yield "event"
        finally:
            raise RuntimeError("generator didn't stop")

    events = stream()

    async def operator():
        await anext(events)
        asyncio.get_running_loop().call_soon(lambda: 1 / 0)
        await asyncio.sleep(0)

    run_to_a_quiet_end(operator())
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
