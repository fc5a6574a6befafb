import subprocess
import sys


def test_the_demo_runs_on_kafka_and_through_alertmanager(kafka, alertmanager, tmp_path):
    hurried = "import trimtab.cli, trimtab.demo.story as s; s.SCENE /= 4; s.TURNS_PER_SECOND *= 3"
    command = [sys.executable, "-c", f"{hurried}; trimtab.cli.main()", "demo", "--kafka", kafka]
    told = " ".join(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert "action support: effort" in told
    delivered = told.partition("Alertmanager delivered")[2]
    for alert in "JudgeDrift for summariser", "GroupDivergence for review-panel":
        assert alert in delivered
    assert "support-twin" in (tmp_path / "trimtab-demo.html").read_text()
