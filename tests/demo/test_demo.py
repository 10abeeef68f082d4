import json
import re
import signal
import subprocess
import urllib.request

from brokers import AIRMEND

QUICK = [AIRMEND, "demo", "--simulated-days", "2", "--hour-seconds", "0"]


def test_the_demo_shows_fills_and_corrections_and_ends_with_its_score():
    done = subprocess.run(QUICK, capture_output=True, text=True, timeout=240, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(f" {event} " in done.stdout for event in ("filled", "corrected", "arrived", "alert", "virtual"))
    assert re.search(r" filled .*companions: its PM10 helped", done.stdout)
    assert 0.5 < float(re.search(r"no monitor, the error was (\S+)\.", done.stdout)[1]) < 10
    for baseline in ("last value", "linear interpolation"):
        ours, theirs = map(float, re.search(rf"([\d.]+) +([\d.]+) +{baseline}", done.stdout).groups())
        assert 0.5 < ours < theirs


def test_the_demo_ends_when_nobody_reads_it():
    with subprocess.Popen([*QUICK, "--keep-running"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            next(line for line in demo.stdout if " filled " in line)
            demo.stdout.close()
            assert demo.wait(60) == 0
        finally:
            demo.kill()


def test_the_demo_can_keep_its_status_page_up_until_interrupted():
    with subprocess.Popen([*QUICK, "--keep-running"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stdout if "Still running" in line).split()[-1]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "api/status") as page:
                status = json.load(page)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert (status["role"], sum(status["stations"].values())) == ("active", 90)
    assert status["accuracy"]["live"]["trials"] > 0
