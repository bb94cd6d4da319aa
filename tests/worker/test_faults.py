from tests.support.faults import FAULTS, fault_run


def test_no_job_is_lost_doubled_or_changed_while_every_part_is_killed(backends, tmp_path):
    outcome = fault_run(tmp_path, backends, jobs=15, faults=len(FAULTS), seed=1, lease_seconds=3, max_attempts=6)
    assert (outcome["listed"], outcome["equal"]) == (15, 15)
    assert max(outcome["jobs by attempts"]) > 1
