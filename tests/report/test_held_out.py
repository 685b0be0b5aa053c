from tests.report.folders import log_scalars, report, write_run


def test_runs_without_an_env_have_their_losses_drawn_and_not_ranked(tmp_path, capsys):
    for name, tags in (("BC", ["actor"]), ("IQL", ["actor", "critic"])):
        run = write_run(tmp_path / name, (), algorithm=f"lightning_rl.{name}", env=None, dataset="<b>.csv")
        for tag in tags:
            log_scalars(run, f"held_out/{tag}", {100: 2, 200: 1})
        log_scalars(run, "loss/actor", {100: 2})
    tables = report(tmp_path / "out", tmp_path / "BC", tmp_path / "IQL")
    page, printed = (tmp_path / "out/index.html").read_text("utf-8"), capsys.readouterr().out
    assert page.count("<img") == len(list(tmp_path.glob("out/*_held_out.pdf"))) == 2
    assert 'alt="held_out/critic on &lt;b&gt;.csv"' in page
    assert tables["scores"] == []
    assert "lightning-rl assess" in printed
    assert "Left out" not in printed
