"""The Source view: CUDA and PTX side by side, with heat columns and the control-flow graph."""
