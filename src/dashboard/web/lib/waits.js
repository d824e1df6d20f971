// Waits that end early, and quietly, when their signal aborts.

/** @param {number} seconds @param {AbortSignal} signal @returns {Promise<unknown>} */
export function pause(seconds, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(end, seconds * 1000);
    signal.addEventListener("abort", end);
    if (signal.aborted) end();

    function end() {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve(null);
    }
  });
}

/** Holds up a tab that nobody sees, so that it costs the cluster nothing. @param {AbortSignal} signal */
export async function untilVisible(signal) {
  while (document.hidden && !signal.aborted) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
