"""Each station's calendar years, from measurements alone and with fills: `airmend summarize`."""
