"""MacSim's two GPU trace formats: PTX, which GPU Ocelot wrote, and NVBit."""
