// Enums that programs mention. They are defined here in C++ alone, and Python gets them by their names.
#pragma once

#include <cstdint>

#define XRT_ENUM(Name, ...)                       \
  enum class Name : std::uint8_t { __VA_ARGS__ }; \
  [[gnu::always_inline]] constexpr const char* members_of(Name) { return #__VA_ARGS__; }
