import asyncio

from thalweg_ingest.write_batcher import WriteBatcher


class SimulatedClients:
    def __init__(self):
        self.writes, self.pending_count = [], 0
        self._write_event = asyncio.Event()
        self._batcher = WriteBatcher(self._record_write, lambda: self.pending_count)

    def _record_write(self, records):
        self.writes.append(records)
        self._write_event.set()

    def send_records(self, *records):
        for record in records:
            self.pending_count += 1
            self._batcher.add_record(record)

    def acknowledge_last_write(self):
        self.pending_count -= len(self.writes[-1])

    async def wait_for_write(self, write_count):
        async with asyncio.timeout(5):
            while len(self.writes) < write_count:
                self._write_event.clear()
                await self._write_event.wait()
        return self.writes[write_count - 1]


def test_single_client_is_written_without_delay():
    clients = SimulatedClients()
    for record in "abc":
        clients.send_records(record)
        clients.acknowledge_last_write()
    assert clients.writes == [["a"], ["b"], ["c"]]


def test_lockstep_clients_share_write_once_batch_is_complete():
    async def run_scenario():
        clients = SimulatedClients()
        clients.send_records(*"abcd")
        assert clients.writes == [["a"]]
        clients.acknowledge_last_write()
        assert await clients.wait_for_write(2) == list("bcd")

        clients.acknowledge_last_write()
        clients.send_records(*"ef")
        assert len(clients.writes) == 2
        clients.send_records("g")
        assert clients.writes[2] == list("efg")

        clients.acknowledge_last_write()
        clients.send_records("h")  # the other clients have disconnected
        assert await clients.wait_for_write(4) == ["h"]

    asyncio.run(run_scenario())


def test_unacknowledged_write_does_not_block_next_batch():
    async def run_scenario():
        clients = SimulatedClients()
        clients.send_records(*"abc")
        assert await clients.wait_for_write(2) == list("bc")

    asyncio.run(run_scenario())
