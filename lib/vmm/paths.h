/* Where a VMM finds things in its jail. Snapshots hold these paths, so they never change. */
#pragma once

#define JAILED_PROGRAM "/vmm"
#define JAILED_FIRMWARE "/firmware"
#define JAILED_PLUGINS "/plugins"
#define JAILED_PRELOAD "/preload.so"

#define JAILED_KERNEL "/vm/kernel"
#define JAILED_INITRD "/vm/initrd"
#define JAILED_DRIVES "/vm/" /* followed by the ID of a drive */
#define JAILED_MEMORY "/vm/memory"
#define JAILED_STATE "/vm/vmstate"
#define JAILED_SAVE "/vm/save"
