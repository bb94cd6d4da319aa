"""How the page copes with a large result: python -m benchmarks.viewer 'http://127.0.0.1:8000/#job=ID'

Opens a job that has a view, flies low over it, cuts a section, and prints what each step has loaded and holds.
The tab's size may include copies of answers that Chromium keeps for Playwright.
"""

import sys
import time

import psutil

from tests.support.browsers import chromium, wait_until_drawn

SPIRAL = (("Up", 1), ("Right", 1), ("Down", 2), ("Left", 2), ("Up", 3), ("Right", 3), ("Down", 4), ("Left", 4))
# Counts WebGL's buffers, and in each frame the points drawn and the script's own time.
PROBE = """
window.probe = { frames: [], points: 0, buffers: new Map() };
const gl = WebGL2RenderingContext.prototype, { drawArrays, bufferData, deleteBuffer } = gl;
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
  if (mode === this.POINTS) [probe.points, probe.first] = [probe.points + count, probe.first ?? performance.now()];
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


def megabytes(kind):
    """Proportional set size of Chromium's processes of one kind."""
    processes = [each for each in psutil.Process().children(True) if f"--type={kind}" in " ".join(each.cmdline())]
    return sum(each.memory_full_info().pss for each in processes) / 1e6


def main(url):
    with chromium() as browser:
        page, sizes = browser.new_page(viewport={"width": 1600, "height": 950}), []
        page.set_default_timeout(300_000)
        page.add_init_script(PROBE)
        tools = page.context.new_cdp_session(page)
        page.on("response", lambda answer: answer.status == 206 and sizes.append(int(answer.headers["content-length"])))

        def step(name, action):
            started = time.perf_counter()
            action()
            wait_until_drawn(page)
            seconds, frames = time.perf_counter() - started, page.evaluate("probe.frames.splice(0)")
            script = sorted(milliseconds for _, milliseconds in frames)[len(frames) // 2]
            page.request_gc()
            arrays = tools.send("Runtime.getHeapUsage")["backingStorageSize"] / 1e6
            buffers = sum(page.evaluate("[...probe.buffers.values()]")) / 1e6
            print(
                f"| {name} | {seconds:.1f} | {frames[-1][0] / 1e6:.2f} | {script:.1f} | {sum(sizes) / 1e6:.0f} "
                f"| {arrays:.0f} | {buffers:.0f} | {megabytes('renderer'):.0f} | {megabytes('gpu-process'):.0f} |",
                flush=True,
            )

        def press(key, times):
            """All within one frame, so that a software renderer need not draw each."""
            return lambda: page.locator("#canvas").evaluate(PRESS, [key] * times)

        def cut():
            page.click("#cut")
            page.wait_for_selector("#section-facts:has-text('true scale')")

        print(
            "| Step | Seconds | M points | Script ms a frame | MB read | in arrays | in buffers | Tab | GPU process |"
        )
        print("|---" * 9 + "|")
        step("Open", lambda: page.goto(url))
        step("Zoom in", press("+", 9))
        for way, screens in SPIRAL:
            for _ in range(screens):
                step(way, press(f"Arrow{way}", 22))
        step("Fit", press("Home", 1))
        step("Section", cut)
        print(f"\nFirst points after {page.evaluate('probe.first') / 1000:.2f} s.", page.inner_text("#section-facts"))


if __name__ == "__main__":
    main(sys.argv[1])
