"""How the page copes with a large result: python -m benchmarks.viewer 'http://127.0.0.1:8000/#job=ID'

Opens a job that has a view, flies low over it, cuts a section, and prints what each step has loaded and holds.
The tab's size may include copies of answers that Chromium keeps for Playwright.
"""

import statistics
import sys
import time

import psutil

from tests.support.browsers import chromium, wait_until_drawn

TIMEOUT_MILLISECONDS = 300_000
ZOOM_PRESSES = 9
PRESSES_PER_SCREEN = 22  # of an arrow key
COLUMNS = (
    "Step",
    "Seconds",
    "M points",
    "Script ms a frame",
    "MB read",
    "in arrays",
    "in buffers",
    "Tab",
    "GPU process",
)
# The flight path: a direction, and a number of screens.
SPIRAL = (("Up", 1), ("Right", 1), ("Down", 2), ("Left", 2), ("Up", 3), ("Right", 3), ("Down", 4), ("Left", 4))
# Counts WebGL's buffers, and in each frame the points drawn and the script's own time.
PROBE = """
window.probe = { frames: [], points: 0, buffers: new Map() };
const gl = WebGL2RenderingContext.prototype;
const { drawArrays, bufferData, deleteBuffer } = gl;
const onFrame = requestAnimationFrame;
gl.bufferData = function (target, data, usage) {
  probe.buffers.set(this.getParameter(this.ARRAY_BUFFER_BINDING), data.byteLength);
  bufferData.call(this, target, data, usage);
};
gl.deleteBuffer = function (buffer) {
  probe.buffers.delete(buffer);
  deleteBuffer.call(this, buffer);
};
gl.drawArrays = function (mode, first, count) {
  if (mode === this.POINTS) {
    probe.points += count;
    probe.first ??= performance.now();
  }
  drawArrays.call(this, mode, first, count);
};
window.requestAnimationFrame = (draw) => onFrame((time) => {
  const start = performance.now();
  probe.points = 0;
  draw(time);
  if (probe.points) probe.frames.push([probe.points, performance.now() - start]);
});
"""
PRESS = "(canvas, keys) => keys.forEach((key) => canvas.dispatchEvent(new KeyboardEvent('keydown', { key })))"


def process_megabytes(process_type):
    """The proportional set size of Chromium's processes of one type."""
    total_bytes = 0
    for process in psutil.Process().children(recursive=True):
        if f"--type={process_type}" in " ".join(process.cmdline()):
            total_bytes += process.memory_full_info().pss
    return total_bytes / 1e6


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(url):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1600, "height": 950})
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.add_init_script(PROBE)
        devtools = page.context.new_cdp_session(page)
        range_sizes = []  # bytes in each part of the view file that the page has read

        def record_range(response):
            if response.status == 206:
                range_sizes.append(int(response.headers["content-length"]))

        def measure(name, action):
            """Run an action, wait for the picture, and print a row of the table."""
            started = time.perf_counter()
            action()
            wait_until_drawn(page)
            seconds = time.perf_counter() - started
            frames = page.evaluate("probe.frames.splice(0)")  # [points, script milliseconds] for each
            points_drawn = frames[-1][0]
            script_milliseconds = statistics.median_high(milliseconds for _, milliseconds in frames)
            page.request_gc()
            array_bytes = devtools.send("Runtime.getHeapUsage")["backingStorageSize"]
            buffer_bytes = sum(page.evaluate("[...probe.buffers.values()]"))
            cells = [
                name,
                f"{seconds:.1f}",
                f"{points_drawn / 1e6:.2f}",
                f"{script_milliseconds:.1f}",
                f"{sum(range_sizes) / 1e6:.0f}",
                f"{array_bytes / 1e6:.0f}",
                f"{buffer_bytes / 1e6:.0f}",
                f"{process_megabytes('renderer'):.0f}",
                f"{process_megabytes('gpu-process'):.0f}",
            ]
            print_row(cells)

        def press(key, times):
            """An action that presses a key repeatedly in one frame, so that a software renderer draws only once."""
            return lambda: page.locator("#canvas").evaluate(PRESS, [key] * times)

        def cut_section():
            page.click("#cut")
            page.wait_for_selector("#section-facts:has-text('true scale')")

        page.on("response", record_range)
        print_row(COLUMNS)
        print("|---" * len(COLUMNS) + "|")
        measure("Open", lambda: page.goto(url))
        measure("Zoom in", press("+", ZOOM_PRESSES))
        for direction, screens in SPIRAL:
            for _ in range(screens):
                measure(direction, press(f"Arrow{direction}", PRESSES_PER_SCREEN))
        measure("Fit", press("Home", 1))
        measure("Section", cut_section)
        first_points_seconds = page.evaluate("probe.first") / 1000
        print(f"\nFirst points after {first_points_seconds:.2f} s.", page.inner_text("#section-facts"))


if __name__ == "__main__":
    main(sys.argv[1])
