#include "convolution/windows.h"

#include <stdexcept>

namespace xrt {

WindowRegisters::WindowRegisters(const Record& record)
    : item_(item_size(record["dtype"].as<DType>())),
      images_(record["images"].as<Reg>()),
      image_pitch_(record["image_pitch"].as<Reg>()),
      channels_(record["channels"].as<Reg>()),
      channel_pitch_(record["channel_pitch"].as<Reg>()),
      axes_(record["axes"].map([](const Record& axis) {
        const auto field = [&](const char* name) { return axis[name].as<Reg>(); };
        return AxisRegisters{field("size"),     field("pitch"),  field("kernel"), field("stride"),
                             field("dilation"), field("before"), field("outputs")};
      })) {
  if (axes_.size() > kSpatialAxes) throw std::invalid_argument("a window has at most three axes");
}

Windows WindowRegisters::bind(const Index* registers, const std::byte* data, const Band* band) const {
  Windows windows{data,
                  item_,
                  registers[images_],
                  registers[image_pitch_],
                  registers[channels_],
                  registers[channel_pitch_],
                  {}};
  WindowAxis* axis = windows.axes + kSpatialAxes - axes_.size();
  for (const AxisRegisters& given : axes_) {
    *axis++ = {registers[given.size],   registers[given.pitch],    registers[given.kernel],
               registers[given.stride], registers[given.dilation], registers[given.before],
               registers[given.count]};
  }
  if (band == nullptr) return windows;
  WindowAxis& rows = windows.axes[kSpatialAxes - axes_.size()];
  const bool reads_scratch = band->input.whole != nullptr;
  windows.data += reads_scratch ? -band->input.first_row * rows.pitch : band->image * windows.image_pitch;
  windows.images = 1;
  rows.before -= band->first_row * rows.stride;
  rows.count = band->rows;
  rows.ring = band->input.ring_rows;
  return windows;
}

}  // namespace xrt
