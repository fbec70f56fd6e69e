"""Each feature as a command, as a Python call, and as a baseline without viewfill."""

from jobs import densifying, reading, refocusing, scoring, startup, upscaling, writing

JOBS = {
    name: job
    for module in (startup, reading, densifying, upscaling, writing, refocusing, scoring)
    for name, job in module.JOBS.items()
}
