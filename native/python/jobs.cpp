#include "python/jobs.h"

#include <pybind11/stl.h>

#include "runtime/threads/team.h"

namespace xrt {

void bind_jobs(pybind11::module_& module) {
  pybind11::class_<JobPlan>(module, "JobPlan")
      .def(pybind11::init([](Index count, double nanoseconds, int threads, bool is_warm) {
        return plan_job(count, nanoseconds,
                        {threads, is_warm ? kNanosecondsPerWarmThread : kNanosecondsPerThread}, true);
      }))
      .def_readonly("threads", &JobPlan::threads)
      .def_readonly("tasks", &JobPlan::tasks)
      .def_readonly("wakes", &JobPlan::wakes)
      .def("start", &JobPlan::start)
      .def("shares_visited_by", [](const JobPlan& plan, int thread) {
        std::vector<int> shares(shares_visited(plan.threads, plan.balances));
        for (int visit = 0; visit < std::ssize(shares); ++visit)
          shares[visit] = visited_share(thread, visit, plan.threads);
        return shares;
      });
}

}  // namespace xrt
