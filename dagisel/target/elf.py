"""The structures and constants of a 64-bit little-endian AMDGPU ELF file, for the writer and the readers."""

import struct
from typing import Final

HEADER: Final = struct.Struct("<4sBBBBB7xHHIQQQIHHHHHH")
SECTION: Final = struct.Struct("<IIQQQQIIQQ")
SEGMENT: Final = struct.Struct("<IIQQQQQQ")
SYMBOL: Final = struct.Struct("<IBBHQQ")
RELOCATION: Final = struct.Struct("<QIIq")
REL_BYTES: Final = 16  # of a relocation without its addend
DYNAMIC: Final = struct.Struct("<QQ")
NOTE: Final = struct.Struct("<III")

MAGIC: Final = b"\x7fELF"
CLASS_64: Final = 2
LITTLE_ENDIAN: Final = 1
OS_ABIS: Final = {"amdhsa": 64, "amdpal": 65, "mesa3d": 66}
NOTE_OWNER: Final = b"AMDGPU"
ET_REL: Final = 1
ET_DYN: Final = 3
EM_AMDGPU: Final = 224
EF_GENERIC_VERSION_1: Final = 1 << 24
NT_AMD_PAL_METADATA: Final = 12
NT_AMDGPU_METADATA: Final = 32

PT_LOAD: Final = 1
PT_DYNAMIC: Final = 2
PT_NOTE: Final = 4
PT_PHDR: Final = 6
PF_X: Final = 1
PF_W: Final = 2
PF_R: Final = 4

SHT_PROGBITS: Final = 1
SHT_SYMTAB: Final = 2
SHT_STRTAB: Final = 3
SHT_RELA: Final = 4
SHT_HASH: Final = 5
SHT_DYNAMIC: Final = 6
SHT_NOTE: Final = 7
SHT_NOBITS: Final = 8
SHT_REL: Final = 9
SHT_DYNSYM: Final = 11
SHT_INIT_ARRAY: Final = 14
SHT_FINI_ARRAY: Final = 15
SHF_WRITE: Final = 1
SHF_ALLOC: Final = 2
SHF_EXECINSTR: Final = 4
SHF_INFO_LINK: Final = 64
SHN_UNDEF: Final = 0
SHN_LORESERVE: Final = 0xFF00

STT_NOTYPE: Final = 0
STT_OBJECT: Final = 1
STT_FUNC: Final = 2
STT_SECTION: Final = 3
STT_KERNEL: Final = 10  # of mesa3d: its code follows a header
KERNEL_HEADER_BYTES: Final = 256
STB_LOCAL: Final = 0
STB_GLOBAL: Final = 1
STB_WEAK: Final = 2

R_NONE: Final = 0
R_ABS32_LO: Final = 1
R_ABS32_HI: Final = 2
R_ABS64: Final = 3
R_REL64: Final = 5
R_ABS32: Final = 6
R_GOTPCREL: Final = 7
R_GOTPCREL32_LO: Final = 8
R_GOTPCREL32_HI: Final = 9
R_REL32_LO: Final = 10
R_REL32_HI: Final = 11
R_RELATIVE64: Final = 13

DT_HASH: Final = 4
DT_STRTAB: Final = 5
DT_SYMTAB: Final = 6
DT_RELA: Final = 7
DT_RELASZ: Final = 8
DT_RELAENT: Final = 9
DT_STRSZ: Final = 10
DT_SYMENT: Final = 11
