#pragma once
// clock and clock_t are built into NVRTC.
