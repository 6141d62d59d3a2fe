"""What a program is made of: layouts in memory, registers for sizes, and the records that C++ links."""
