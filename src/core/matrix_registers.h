#pragma once

namespace ingot {

/// Asks the operating system to let this process use Intel's matrix registers.
bool permit_matrix_registers();

}  // namespace ingot
