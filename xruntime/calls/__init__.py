"""The Python half of a runtime. Each class adds a job: externals, finishing, planning, caching, deriving."""
