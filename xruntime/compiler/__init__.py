"""From values to a schedule of steps, once for each variant. `pipeline.py` lists the passes."""
