from evalkit._runner import progress


def test_the_time_left_leaves_out_a_workers_start_up(monkeypatch, capsys):
    """Two workers take 40 s to their first checkpoint, and then 1 s for each quarter of a run."""
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.meter("toy", visible=True) as meter:
        for order in "ab":
            meter.begin(order, 0, is_warm=False)
        for clock[0], part in ((40, 0.25), (41, 0.5)):
            for order in "ab":
                meter.advance(order, part)
        meter.show(0, 21)
    assert capsys.readouterr().err == "toy: 0 of 21 runs, about 40 seconds left\n"
