"""Runs linkwise and its peers in turn on the same data, checks that they agree, and prints a Markdown table."""

import json
import sys
from pathlib import Path

import click

from benchmarks import guards, report
from benchmarks.jobs import JOBS
from benchmarks.measure import Result, in_process, measure


@click.command(
    help=__doc__,
    epilog=f"Jobs: {', '.join(JOBS)}, guards. R is found through RSCRIPT or on the PATH. "
    "PEER_PYTHON is the Python 3.14 that has glum, mgcv-rust and rustystats.",
)
@click.argument("names", nargs=-1, metavar="[JOB]...", type=click.Choice([*JOBS, "guards"]))
@click.option("--only-us", is_flag=True, help="Run no peer. Those in --peers-file are still shown.")
@click.option("--skip-slow", is_flag=True, help="Do not run the peers that take over ten seconds.")
@click.option(
    "--peers-file", type=click.Path(path_type=Path), help="A JSON file of peers' results to reuse and add to."
)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the number of rows.")
@click.option("--timeout", default=600.0, show_default=True, help="The seconds that each process may take.")
def main(
    names: tuple[str, ...], only_us: bool, skip_slow: bool, peers_file: Path | None, scale: float, timeout: float
) -> None:
    saved: dict[str, Result] = json.loads(peers_file.read_text()) if peers_file and peers_file.exists() else {}
    versions, is_sound = {}, True
    print(report.machine() + ("" if scale == 1 else f", with the rows scaled by {scale:g}"))
    if chosen := [name for name in names or JOBS if name in JOBS]:
        print(report.heading(report.JOB_HEADINGS), flush=True)
    for name in chosen:
        job, ours, peers = JOBS[name], measure(name, "linkwise", scale, timeout), {}
        for peer in (*job.peers, *job.slow_peers):
            if (key := f"{name} {peer} {scale:g}") in saved:
                peers[peer] = saved[key]
            elif not (only_us or (skip_slow and peer in job.slow_peers)):
                peers[peer] = measure(name, peer, scale, timeout)
                if peers_file and "seconds" in peers[peer]:
                    saved[key] = peers[peer]
                    peers_file.write_text(json.dumps(saved))
        line, agrees = report.job_row(job, ours, peers)
        print(line, flush=True)
        is_sound &= agrees
        versions |= {peer: result["version"] for peer, result in peers.items() if "version" in result}
    if versions:
        print("\nPeers: " + ", ".join(f"{peer} {version}" for peer, version in sorted(versions.items())))
    if not names or "guards" in names:
        is_sound &= _show_guards(scale, timeout)
    sys.exit(0 if is_sound else 1)


def _show_guards(scale: float, timeout: float) -> bool:
    print(report.heading(["job", "share spent on guards", "target", "of which"]))
    for name in guards.GUARDED_JOBS:
        shares = in_process([sys.executable, "-m", "benchmarks.guards", name, str(scale)], timeout)
        if "note" in shares:
            return False
        parts = ", ".join(f"{guard} {share:.1%}" for guard, share in shares.items())
        print(report.row([JOBS[name].title, f"{sum(shares.values()):.1%}", f"under {guards.TARGET:.0%}", parts]))
    return True


if __name__ == "__main__":
    main()
