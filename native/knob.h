#pragma once
#include <cstdlib>
#define KNOB(name, d) ([]{ static const long v = std::getenv("K" #name) ? std::atol(std::getenv("K" #name)) : d; return v; }())
