"""What is worth compiling, and when. Times are estimated nanoseconds, never readings, so that runs repeat."""

# What NumPy takes.
SCALAR_NS = 60  # reading, writing or computing one element
VIEW_NS = 170
UFUNC_NS = 450
REDUCTION_NS = 1_200
WRAPPED_NS = 3_000  # a function that NumPy writes in Python, such as `mean`
ELEMENT_NS = 0.5  # for each element of a pass

# A region must fuse this many passes over memory, or else replace this much of NumPy's overhead.
FEWEST_PASSES = 2
LEAST_OVERHEAD_NS = 2_000
LEAST_OVERHEAD_OF_PASS_NS = 300  # if it is the body of a loop that native code repeats
# A fused `x[mask]` works on all of `x`. That loses if `x` is large, and the mask chooses less than one in so many.
LARGE_SELECTION, SPARSE_SELECTION = 10_000, 50

WARM_UP_NS = 2_000_000  # a region is compiled once it has run for this long as written
SAMPLE_GROWTH = 8  # until then its sizes are looked at again on runs 8, 64, 512, ...
MOST_MISSES = 12  # calls that no variant serves, before a region is left to NumPy
MOST_STATEMENTS = 40  # in a region, which bounds the time of one trace
CALLS_BETWEEN_REVIEWS = 256  # of whether a call leads to any region
CALLS_WATCHED = 16  # the first ones, for arguments that turn into arrays. After that, one in each review
PROMPT_REWRITES = 4  # of a function. Each later one waits twice as many calls as the last
MOST_FUNCTIONS = 1_024  # that one compiled function keeps split
