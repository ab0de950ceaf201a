import os
import signal

import numpy as np

import likeliest as lk
from tests.cluster.local_cluster import MODEL, SEQUENCES, start_client, summarize_paths


def test_nothing_is_lost_or_duplicated_when_a_worker_is_killed(data_directory, tmp_path):
    kill_marker = tmp_path / "killed"
    serialization_log = tmp_path / "serializations"
    serialization_log.touch()
    caller_pid = os.getpid()

    class KillingEmissions:
        """Kills the first worker that scores one of the longer sequences."""

        def __call__(self, counts):
            is_worker = os.getpid() != caller_pid
            if is_worker and len(counts) >= len(SEQUENCES[6]) and not kill_marker.exists():
                kill_marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return -abs(counts[:, None] - np.array([2, 9]))

        def __getstate__(self):
            if os.getpid() == caller_pid:
                serialization_log.write_text(serialization_log.read_text() + ".")
            return {}

    model = lk.HMM(MODEL.start, MODEL.transitions, KillingEmissions())
    with start_client() as client:
        paths = lk.decode_many(model, data_directory, client=client)
        assert summarize_paths(paths) == summarize_paths(lk.decode_many(model, SEQUENCES))
        assert kill_marker.exists()
        assert serialization_log.read_text() == "."

        def kill_worker(iteration):
            if iteration == 2:
                os.kill(max(client.run(os.getpid).values()), signal.SIGKILL)

        client.wait_for_workers(2)
        fit = lk.fit(MODEL, data_directory, 5, 0, progress=kill_worker, client=client)
        np.testing.assert_allclose(fit.history, lk.fit(MODEL, SEQUENCES, 5, 0).history, rtol=1e-10)
