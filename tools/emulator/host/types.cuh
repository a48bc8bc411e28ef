// What the files of ptx/ need of common/types.cuh. A kernel's source has only as much of that as it uses itself.
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

struct F16;
struct BF16;
struct E4M3;
