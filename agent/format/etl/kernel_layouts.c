#include "format/etl/kernel_layouts.h"
#include "base/array.h"
#include <string.h>

/* clang-format off */
#define UNSIGNED(label, bytes) {.name = (label), .type = FIELD_UINT, .size = (bytes)}
#define SIGNED(label, bytes) {.name = (label), .type = FIELD_INT, .size = (bytes)}
#define TYPED(label, field_type) {.name = (label), .type = (field_type)}
#define BYTE(label) UNSIGNED(label, 1)
#define WORD(label) UNSIGNED(label, 2)
#define DWORD(label) UNSIGNED(label, 4)
#define QWORD(label) UNSIGNED(label, 8)
#define SIZE(label) UNSIGNED(label, ETL_POINTER_WIDE)
#define PTR(label) TYPED(label, FIELD_POINTER)
#define WIDE(label) TYPED(label, FIELD_UTF16)
#define NARROW(label) TYPED(label, FIELD_UTF8)
#define WIDE_OF(label, units) {.name = (label), .type = FIELD_UTF16, .length = {EXTENT_FIXED, (units)}}
#define SKIP(bytes) {.type = FIELD_BYTES, .length = {EXTENT_FIXED, (bytes)}}
#define FRAMES {.name = "Frames", .type = FIELD_POINTER, .count = {EXTENT_REST, 0}}
#define ALL(list) .fields = (list), .field_count = COUNT_OF(list)
#define ALL_BUT(last, list) .fields = (list), .field_count = COUNT_OF(list) - (last)
#define NO_FIELDS .fields = NULL

static const struct field log_header[] = {
    DWORD("BufferSize"), DWORD("Version"), DWORD("ProviderVersion"), DWORD("NumberOfProcessors"),
    TYPED("EndTime", FIELD_FILETIME), DWORD("TimerResolution"), DWORD("MaxFileSize"), DWORD("LogFileMode"),
    DWORD("BuffersWritten"), DWORD("StartBuffers"), DWORD("PointerSize"), DWORD("EventsLost"), DWORD("CPUSpeed"),
    PTR(NULL), PTR(NULL), SIGNED("UtcOffsetMinutes", 4), SKIP(172), TYPED("BootTime", FIELD_FILETIME),
    QWORD("PerfFreq"), TYPED("StartTime", FIELD_FILETIME), DWORD("ReservedFlags"), DWORD("BuffersLost"),
    WIDE("SessionName"), WIDE("LogFileName")};
static const struct field group_masks[] = {
    DWORD("GroupMask1"), DWORD("GroupMask2"), DWORD("GroupMask3"), DWORD("GroupMask4"), DWORD("GroupMask5"),
    DWORD("GroupMask6"), DWORD("GroupMask7"), DWORD("GroupMask8"), DWORD("KernelEventVersion")};
static const struct field kernel_symbols[] = {TYPED("Guid", FIELD_GUID), DWORD("Age"), NARROW("PdbName")};
static const struct field kernel_build[] = {NARROW("BuildString")};
static const struct field partition[] = {
    WORD("EventVersion"), SKIP(2), DWORD("PartitionType"), SIGNED("QpcOffsetFromRoot", 8)};
static const struct etl_kernel_layout header_events[] = {
    {0, 0, "EventTrace", ALL(log_header)},
    {5, 0, "EventTrace/Extension", ALL_BUT(1, group_masks)},
    {5, 2, "EventTrace/Extension", ALL(group_masks)},
    {8, 0, "EventTrace/RundownComplete", NO_FIELDS},
    {32, 0, "EventTrace/EndExtension", ALL_BUT(1, group_masks)},
    {32, 2, "EventTrace/EndExtension", ALL(group_masks)},
    {64, 0, "EventTrace/DbgIdRSDS", ALL(kernel_symbols)},
    {66, 0, "EventTrace/BuildInfo", ALL(kernel_build)},
    {80, 0, "EventTrace/PartitionInfoExtension", ALL(partition)},
    {0},
};

#define PROCESS_IDS PTR("UniqueProcessKey"), DWORD("ProcessID"), DWORD("ParentID"), SIGNED("SessionID", 4), \
    SIGNED("ExitStatus", 4)
#define PROCESS_NAMES TYPED("UserSID", FIELD_TOKEN_SID), NARROW("ImageFileName"), WIDE("CommandLine")
static const struct field process_v2[] = {PROCESS_IDS, PROCESS_NAMES};
static const struct field process_v3[] = {PROCESS_IDS, PTR("PageDirectoryBase"), PROCESS_NAMES};
static const struct field process_v5[] = {
    PROCESS_IDS, PTR("PageDirectoryBase"), DWORD("Flags"), PROCESS_NAMES, WIDE("PackageFullName"),
    WIDE("ApplicationID"), TYPED("ExitTime", FIELD_FILETIME)};
static const struct field process_id[] = {DWORD("ProcessID")};
static const struct field process_counters[] = {
    DWORD("ProcessID"), DWORD("MemoryCount"), DWORD("HandleCount"), SKIP(4), SIZE("PeakVirtualSize"),
    SIZE("PeakWorkingSetSize"), SIZE("PeakPagefileUsage"), SIZE("QuotaPeakPagedPoolUsage"),
    SIZE("QuotaPeakNonPagedPoolUsage"), SIZE("VirtualSize"), SIZE("WorkingSetSize"), SIZE("PagefileUsage"),
    SIZE("QuotaPagedPoolUsage"), SIZE("QuotaNonPagedPoolUsage"), SIZE("PrivatePageCount")};
#define PROCESS(opcode, name, moment) \
    {opcode, 1, name, ALL_BUT(1, process_v2), LESSON_PROCESS, moment}, \
    {opcode, 2, name, ALL(process_v2), LESSON_PROCESS, moment}, \
    {opcode, 3, name, ALL(process_v3), LESSON_PROCESS, moment}, \
    {opcode, 4, name, ALL_BUT(1, process_v5), LESSON_PROCESS, moment}, \
    {opcode, 5, name, ALL(process_v5), LESSON_PROCESS, moment}
static const struct etl_kernel_layout process_events[] = {
    PROCESS(1, "Process/Start", MOMENT_START),
    PROCESS(2, "Process/Stop", MOMENT_END),
    PROCESS(3, "Process/DCStart", MOMENT_DURING),
    PROCESS(4, "Process/DCStop", MOMENT_DURING),
    PROCESS(39, "Process/Defunct", MOMENT_END),
    {11, 0, "Process/Terminate", ALL(process_id)},
    {32, 2, "Process/PerfCtr", ALL(process_counters)},
    {33, 2, "Process/PerfCtrRundown", ALL(process_counters)},
    {0},
};

static const struct field thread[] = {
    DWORD("ProcessID"), DWORD("ThreadID"), PTR("StackBase"), PTR("StackLimit"), PTR("UserStackBase"),
    PTR("UserStackLimit"), PTR("StartAddr"), PTR("Win32StartAddr"), PTR("TebBase"), DWORD("SubProcessTag"),
    BYTE("BasePriority"), BYTE("PagePriority"), BYTE("IoPriority"), BYTE("ThreadFlags"), WIDE("ThreadName")};
static const struct field thread_name[] = {DWORD("ProcessID"), DWORD("ThreadID"), WIDE("ThreadName")};
static const struct field context_switch[] = {
    DWORD("NewThreadID"), DWORD("OldThreadID"), SIGNED("NewThreadPriority", 1), SIGNED("OldThreadPriority", 1),
    BYTE("PreviousCState"), SKIP(1), BYTE("OldThreadWaitReason"), BYTE("OldThreadWaitMode"), BYTE("OldThreadState"),
    BYTE("OldThreadWaitIdealProcessor"), DWORD("NewThreadWaitTime")};
static const struct field ready_thread[] = {
    DWORD("AwakenedThreadID"), BYTE("AdjustReason"), SIGNED("AdjustIncrement", 1), BYTE("Flags")};
#define THREAD(opcode, name, moment) \
    {opcode, 1, name, ALL_BUT(13, thread), LESSON_THREAD, moment}, \
    {opcode, 2, name, ALL_BUT(5, thread), LESSON_THREAD, moment}, \
    {opcode, 3, name, ALL(thread), LESSON_THREAD, moment}
static const struct etl_kernel_layout thread_events[] = {
    THREAD(1, "Thread/Start", MOMENT_START),
    THREAD(2, "Thread/Stop", MOMENT_END),
    THREAD(3, "Thread/DCStart", MOMENT_DURING),
    THREAD(4, "Thread/DCStop", MOMENT_DURING),
    {36, 2, "Thread/CSwitch", ALL(context_switch)},
    {50, 2, "Dispatcher/ReadyThread", ALL(ready_thread)},
    {72, 2, "Thread/SetName", ALL(thread_name)},
    {0},
};

static const struct field image_v1[] = {PTR("ImageBase"), SIZE("ImageSize"), DWORD("ProcessID"), WIDE("FileName")};
static const struct field image[] = {
    PTR("ImageBase"), SIZE("ImageSize"), DWORD("ProcessID"), DWORD("ImageChecksum"), DWORD("TimeDateStamp"), SKIP(4),
    PTR("DefaultBase"), SKIP(16), WIDE("FileName")};
static const struct field kernel_base[] = {PTR("ImageBase")};
static const struct field hypercall_page[] = {PTR("HypercallPageVa")};
static const struct etl_kernel_layout image_events[] = {
    {10, 1, "Image/Load", ALL(image_v1)},
    {10, 2, "Image/Load", ALL(image)},
    {2, 2, "Image/Unload", ALL(image)},
    {3, 2, "Image/DCStart", ALL(image)},
    {4, 2, "Image/DCStop", ALL(image)},
    {33, 2, "Image/KernelBase", ALL(kernel_base)},
    {34, 2, "Image/HypercallPage", ALL(hypercall_page)},
    {0},
};

static const struct field disk_transfer[] = {
    DWORD("DiskNumber"), DWORD("IrpFlags"), DWORD("TransferSize"), SKIP(4), SIGNED("ByteOffset", 8), PTR("FileKey"),
    PTR("Irp"), QWORD("HighResResponseTime"), DWORD("ThreadID")};
static const struct field disk_start[] = {PTR("Irp"), DWORD("ThreadID")};
static const struct field disk_flush[] = {
    DWORD("DiskNumber"), DWORD("IrpFlags"), QWORD("HighResResponseTime"), PTR("Irp"), DWORD("ThreadID")};
#define DISK(opcode, name, list) {opcode, 2, name, ALL_BUT(1, list)}, {opcode, 3, name, ALL(list)}
static const struct etl_kernel_layout disk_events[] = {
    DISK(10, "DiskIO/Read", disk_transfer),
    DISK(11, "DiskIO/Write", disk_transfer),
    DISK(12, "DiskIO/ReadInit", disk_start),
    DISK(13, "DiskIO/WriteInit", disk_start),
    DISK(14, "DiskIO/FlushBuffers", disk_flush),
    DISK(15, "DiskIO/FlushInit", disk_start),
    {0},
};

static const struct field page_fault[] = {PTR("VirtualAddress"), PTR("ProgramCounter")};
static const struct field hard_fault[] = {
    SIGNED("InitialTime", 8), QWORD("ReadOffset"), PTR("VirtualAddress"), PTR("FileKey"), DWORD("ThreadID"),
    DWORD("ByteCount")};
static const struct field virtual_memory[] = {PTR("BaseAddr"), SIZE("Length"), DWORD("ProcessID"), DWORD("Flags")};
static const struct etl_kernel_layout memory_events[] = {
    {10, 2, "Memory/TransitionFault", ALL(page_fault)},
    {11, 2, "Memory/DemandZeroFault", ALL(page_fault)},
    {12, 2, "Memory/CopyOnWrite", ALL(page_fault)},
    {13, 2, "Memory/GuardPageFault", ALL(page_fault)},
    {14, 2, "Memory/HardPageFault", ALL(page_fault)},
    {15, 2, "Memory/AccessViolation", ALL(page_fault)},
    {32, 2, "Memory/HardFault", ALL(hard_fault)},
    {98, 2, "VirtualMem/Alloc", ALL(virtual_memory)},
    {99, 2, "VirtualMem/Free", ALL(virtual_memory)},
    {0},
};

/* Version 2 has the thread's id second, in a slot as wide as a pointer. Version 3 has it after the pointers. */
#define FILE_V2 PTR("IrpPtr"), SIZE("ThreadID"), PTR("FileObject")
#define FILE_V3 PTR("IrpPtr"), PTR("FileObject")
#define FILE_CREATION DWORD("CreateOptions"), DWORD("FileAttributes"), DWORD("ShareAccess"), WIDE("FileName")
#define FILE_LISTING DWORD("Length"), DWORD("InfoClass"), DWORD("FileIndex"), WIDE("Pattern")
static const struct field file_name[] = {PTR("FileKey"), WIDE("FileName")};
static const struct field file_create_v2[] = {FILE_V2, FILE_CREATION};
static const struct field file_create_v3[] = {FILE_V3, DWORD("ThreadID"), FILE_CREATION};
static const struct field file_simple_v2[] = {FILE_V2, PTR("FileKey")};
static const struct field file_simple_v3[] = {FILE_V3, PTR("FileKey"), DWORD("ThreadID")};
static const struct field file_transfer_v2[] = {
    SIGNED("Offset", 8), FILE_V2, PTR("FileKey"), DWORD("IoSize"), DWORD("IoFlags")};
static const struct field file_transfer_v3[] = {
    SIGNED("Offset", 8), FILE_V3, PTR("FileKey"), DWORD("ThreadID"), DWORD("IoSize"), DWORD("IoFlags")};
static const struct field file_info_v2[] = {FILE_V2, PTR("FileKey"), SIZE("ExtraInfo"), DWORD("InfoClass")};
static const struct field file_info_v3[] = {
    FILE_V3, PTR("FileKey"), SIZE("ExtraInfo"), DWORD("ThreadID"), DWORD("InfoClass")};
static const struct field file_listing_v2[] = {FILE_V2, PTR("FileKey"), FILE_LISTING};
static const struct field file_listing_v3[] = {FILE_V3, PTR("FileKey"), DWORD("ThreadID"), FILE_LISTING};
static const struct field file_end[] = {PTR("IrpPtr"), SIZE("ExtraInfo"), DWORD("NtStatus")};
#define FILE_OPERATION(opcode, name, list) {opcode, 2, name, ALL(list##_v2)}, {opcode, 3, name, ALL(list##_v3)}
static const struct etl_kernel_layout file_events[] = {
    {0, 0, "FileIO/Name", ALL(file_name), LESSON_FILE_KEY, MOMENT_DURING},
    {32, 0, "FileIO/FileCreate", ALL(file_name), LESSON_FILE_KEY, MOMENT_START},
    {35, 0, "FileIO/FileDelete", ALL(file_name), LESSON_FILE_KEY, MOMENT_END},
    {36, 0, "FileIO/FileRundown", ALL(file_name), LESSON_FILE_KEY, MOMENT_DURING},
    {64, 2, "FileIO/Create", ALL(file_create_v2), LESSON_FILE_OBJECT, MOMENT_START},
    {64, 3, "FileIO/Create", ALL(file_create_v3), LESSON_FILE_OBJECT, MOMENT_START},
    FILE_OPERATION(65, "FileIO/Cleanup", file_simple),
    FILE_OPERATION(66, "FileIO/Close", file_simple),
    FILE_OPERATION(67, "FileIO/Read", file_transfer),
    FILE_OPERATION(68, "FileIO/Write", file_transfer),
    FILE_OPERATION(69, "FileIO/SetInfo", file_info),
    FILE_OPERATION(70, "FileIO/Delete", file_info),
    FILE_OPERATION(71, "FileIO/Rename", file_info),
    FILE_OPERATION(72, "FileIO/DirEnum", file_listing),
    FILE_OPERATION(73, "FileIO/Flush", file_simple),
    FILE_OPERATION(74, "FileIO/QueryInfo", file_info),
    FILE_OPERATION(75, "FileIO/FSControl", file_info),
    FILE_OPERATION(77, "FileIO/DirNotify", file_listing),
    {76, 2, "FileIO/OperationEnd", ALL(file_end)},
    {0},
};

#define REGISTRY SIGNED("InitialTime", 8), DWORD("Status"), DWORD("Index"), PTR("KeyHandle")
static const struct field registry_key[] = {REGISTRY, WIDE("RelativeName")};
static const struct field registry_value[] = {REGISTRY, WIDE("ValueName")};
static const struct field registry_handle[] = {REGISTRY, WIDE("KeyName")};
static const struct etl_kernel_layout registry_events[] = {
    {10, 2, "Registry/Create", ALL(registry_key)},
    {11, 2, "Registry/Open", ALL(registry_key)},
    {12, 2, "Registry/Delete", ALL(registry_key)},
    {13, 2, "Registry/Query", ALL(registry_key)},
    {14, 2, "Registry/SetValue", ALL(registry_value)},
    {15, 2, "Registry/DeleteValue", ALL(registry_value)},
    {16, 2, "Registry/QueryValue", ALL(registry_value)},
    {17, 2, "Registry/EnumerateKey", ALL(registry_key)},
    {18, 2, "Registry/EnumerateValueKey", ALL(registry_key)},
    {19, 2, "Registry/QueryMultipleValue", ALL(registry_key)},
    {20, 2, "Registry/SetInformation", ALL(registry_key)},
    {21, 2, "Registry/Flush", ALL(registry_key)},
    {22, 2, "Registry/KCBCreate", ALL(registry_handle), LESSON_REGISTRY, MOMENT_START},
    {23, 2, "Registry/KCBDelete", ALL(registry_handle), LESSON_REGISTRY, MOMENT_END},
    {24, 2, "Registry/KCBRundownBegin", ALL(registry_handle), LESSON_REGISTRY, MOMENT_DURING},
    {25, 2, "Registry/KCBRundownEnd", ALL(registry_handle), LESSON_REGISTRY, MOMENT_DURING},
    {26, 2, "Registry/Virtualize", ALL(registry_key)},
    {27, 2, "Registry/Close", ALL(registry_key)},
    {0},
};

#define ENDS(address) DWORD("ProcessID"), DWORD("size"), TYPED("daddr", address), TYPED("saddr", address), \
    TYPED("dport", FIELD_PORT), TYPED("sport", FIELD_PORT)
#define SEQUENCE DWORD("seqnum"), PTR("connid")
#define SEND_TIMES DWORD("startime"), DWORD("endtime")
#define TCP_OPTIONS WORD("mss"), WORD("sackopt"), WORD("tsopt"), WORD("wsopt"), DWORD("rcvwin"), \
    SIGNED("rcvwinscale", 2), SIGNED("sndwinscale", 2)
static const struct field packet_v4[] = {ENDS(FIELD_IPV4), SEQUENCE};
static const struct field packet_v6[] = {ENDS(FIELD_IPV6), SEQUENCE};
static const struct field send_v4[] = {ENDS(FIELD_IPV4), SEND_TIMES, SEQUENCE};
static const struct field send_v6[] = {ENDS(FIELD_IPV6), SEND_TIMES, SEQUENCE};
static const struct field connection_v4[] = {ENDS(FIELD_IPV4), TCP_OPTIONS, SEQUENCE};
static const struct field connection_v6[] = {ENDS(FIELD_IPV6), TCP_OPTIONS, SEQUENCE};
static const struct field network_failure[] = {WORD("Proto"), WORD("FailureCode")};
#define BOTH_IP(opcode, name, list) {opcode, 2, name, ALL(list##_v4)}, {(opcode) + 16, 2, name "IPV6", ALL(list##_v6)}
static const struct etl_kernel_layout tcp_events[] = {
    BOTH_IP(10, "TcpIp/Send", send),
    BOTH_IP(11, "TcpIp/Recv", packet),
    BOTH_IP(12, "TcpIp/Connect", connection),
    BOTH_IP(13, "TcpIp/Disconnect", packet),
    BOTH_IP(14, "TcpIp/Retransmit", packet),
    BOTH_IP(15, "TcpIp/Accept", connection),
    BOTH_IP(16, "TcpIp/Reconnect", packet),
    BOTH_IP(18, "TcpIp/TCPCopy", packet),
    {17, 2, "TcpIp/Fail", ALL(network_failure)},
    {0},
};
static const struct etl_kernel_layout udp_events[] = {
    BOTH_IP(10, "UdpIp/Send", packet),
    BOTH_IP(11, "UdpIp/Recv", packet),
    {17, 2, "UdpIp/Fail", ALL(network_failure)},
    {0},
};

static const struct field sample[] = {PTR("InstructionPointer"), DWORD("ThreadID"), WORD("Count")};
static const struct field counter_sample[] = {PTR("InstructionPointer"), DWORD("ThreadID"), WORD("ProfileSource")};
static const struct field call_entry[] = {PTR("SysCallAddress")};
static const struct field call_exit[] = {DWORD("SysCallNtStatus")};
static const struct field interrupt[] = {SIGNED("InitialTime", 8), PTR("Routine"), BYTE("ReturnValue"), BYTE("Vector")};
static const struct field sampling[] = {DWORD("SampleSource"), DWORD("NewInterval"), DWORD("OldInterval")};
static const struct etl_kernel_layout profile_events[] = {
    {46, 2, "PerfInfo/Sample", ALL(sample)},
    {47, 2, "PerfInfo/PMCSample", ALL(counter_sample)},
    {51, 2, "PerfInfo/SysClEnter", ALL(call_entry)},
    {52, 2, "PerfInfo/SysClExit", ALL(call_exit)},
    {66, 2, "PerfInfo/ThreadedDPC", ALL_BUT(2, interrupt)},
    {67, 2, "PerfInfo/ISR", ALL(interrupt)},
    {68, 2, "PerfInfo/DPC", ALL_BUT(2, interrupt)},
    {69, 2, "PerfInfo/TimerDPC", ALL_BUT(2, interrupt)},
    {72, 2, "PerfInfo/SetInterval", ALL(sampling)},
    {73, 2, "PerfInfo/CollectionStart", ALL(sampling)},
    {74, 2, "PerfInfo/CollectionEnd", ALL(sampling)},
    {0},
};

#define STACK_OWNER SIGNED("EventTimeStamp", 8), DWORD("ProcessID"), DWORD("ThreadID")
static const struct field stack[] = {STACK_OWNER, FRAMES};
static const struct field stack_reference[] = {STACK_OWNER, PTR("StackKey")};
static const struct field stack_definition[] = {PTR("StackKey"), FRAMES};
static const struct etl_kernel_layout stack_events[] = {
    {32, 0, "StackWalk/Stack", ALL(stack)},
    {34, 0, "StackWalk/KeyCreate", ALL(stack_definition)},
    {35, 0, "StackWalk/KeyDelete", ALL(stack_definition)},
    {36, 0, "StackWalk/KeyRundown", ALL(stack_definition)},
    {37, 0, "StackWalk/StackKeyKernel", ALL(stack_reference)},
    {38, 0, "StackWalk/StackKeyUser", ALL(stack_reference)},
    {0},
};

#define DEVICE_NAMES WIDE("DeviceID"), WIDE("DeviceDescription"), WIDE("FriendlyName")
static const struct field processors[] = {
    DWORD("MHz"), DWORD("NumberOfProcessors"), DWORD("MemSize"), DWORD("PageSize"), DWORD("AllocationGranularity"),
    WIDE_OF("ComputerName", 256), WIDE_OF("DomainName", 132)};
static const struct field physical_disk[] = {
    DWORD("DiskNumber"), DWORD("BytesPerSector"), DWORD("SectorsPerTrack"), DWORD("TracksPerCylinder"),
    QWORD("Cylinders"), DWORD("SCSIPort"), DWORD("SCSIPath"), DWORD("SCSITarget"), DWORD("SCSILun"),
    WIDE_OF("Manufacturer", 256), DWORD("PartitionCount"), BYTE("WriteCacheEnabled")};
static const struct field logical_disk[] = {
    QWORD("StartOffset"), QWORD("PartitionSize"), DWORD("DiskNumber"), DWORD("Size"), DWORD("DriveType"),
    WIDE_OF("DriveLetterString", 4), SKIP(4), DWORD("PartitionNumber"), DWORD("SectorsPerCluster"),
    DWORD("BytesPerSector"), SKIP(4), QWORD("NumberOfFreeClusters"), QWORD("TotalNumberOfClusters"),
    WIDE_OF("FileSystem", 16)};
static const struct field adapter[] = {
    QWORD("PhysicalAddr"), DWORD("PhysicalAddrLen"), DWORD("Ipv4Index"), DWORD("Ipv6Index"), WIDE("NICDescription"),
    WIDE("IpAddresses"), WIDE("DnsServerAddresses")};
static const struct field service[] = {
    DWORD("ProcessID"), DWORD("ServiceState"), DWORD("SubProcessTag"), WIDE("ServiceName"), WIDE("DisplayName"),
    WIDE("ProcessName")};
static const struct field sleep_states[] = {BYTE("S1"), BYTE("S2"), BYTE("S3"), BYTE("S4"), BYTE("S5")};
static const struct field network[] = {
    DWORD("TcbTablePartitions"), SIGNED("MaxHashTableSize", 4), DWORD("MaxUserPort"), DWORD("TcpTimedWaitDelay")};
static const struct field interrupt_line[] = {
    QWORD("IRQAffinity"), WORD("IRQGroup"), SKIP(2), DWORD("IRQNum"), SKIP(4), WIDE("DeviceDescription")};
static const struct field device_v2[] = {SKIP(12), DEVICE_NAMES};
static const struct field device_v4[] = {SKIP(24), DEVICE_NAMES, WIDE("PdoName"), WIDE("ServiceName")};
static const struct field device_v5[] = {SKIP(32), DEVICE_NAMES, WIDE("PdoName"), WIDE("ServiceName")};
static const struct field disk_channel[] = {
    DWORD("TargetID"), DWORD("DeviceType"), DWORD("DeviceTimingMode"), SKIP(4), WIDE("LocationInformation")};
static const struct field platform[] = {
    WIDE("SystemManufacturer"), WIDE("SystemProductName"), WIDE("BiosDate"), WIDE("BiosVersion")};
static const struct etl_kernel_layout configuration_events[] = {
    {10, 2, "SystemConfig/CPU", ALL(processors)},
    {11, 2, "SystemConfig/PhyDisk", ALL(physical_disk)},
    {12, 2, "SystemConfig/LogDisk", ALL(logical_disk)},
    {13, 2, "SystemConfig/NIC", ALL(adapter)},
    {15, 2, "SystemConfig/Services", ALL(service)},
    {16, 2, "SystemConfig/Power", ALL(sleep_states)},
    {17, 2, "SystemConfig/Network", ALL(network)},
    {21, 3, "SystemConfig/IRQ", ALL(interrupt_line)},
    {22, 2, "SystemConfig/PnP", ALL(device_v2)},
    {22, 4, "SystemConfig/PnP", ALL(device_v4)},
    {22, 5, "SystemConfig/PnP", ALL(device_v5)},
    {23, 2, "SystemConfig/IDEChannel", ALL(disk_channel)},
    {25, 2, "SystemConfig/Platform", ALL(platform)},
    {0},
};

static const struct etl_kernel_layout loss_events[] = {
    {32, 0, "LostEvent", NO_FIELDS},
    {33, 0, "LostEvent/Buffer", NO_FIELDS},
    {34, 0, "LostEvent/File", NO_FIELDS},
    {0},
};

/* The rest are added to a trace when it is merged. */
static const struct field system_build[] = {TYPED("InstallDate", FIELD_FILETIME), WIDE("BuildLab"), WIDE("ProductName")};
static const struct field system_paths[] = {WIDE("SystemDirectory"), WIDE("SystemWindowsDirectory")};
static const struct field unknown_volume[] = {WIDE("Value")};
static const struct field volume_mapping[] = {WIDE("NtPath"), WIDE("DosPath")};
static const struct etl_kernel_layout system_events[] = {
    {32, 0, "SysConfig/BuildInfo", ALL(system_build)},
    {33, 0, "SysConfig/SystemPaths", ALL(system_paths)},
    {34, 0, "SysConfig/UnknownVolume", ALL(unknown_volume)},
    {35, 0, "SysConfig/VolumeMapping", ALL(volume_mapping)},
    {0},
};

static const struct field image_id[] = {
    PTR("ImageBase"), SIZE("ImageSize"), DWORD("ProcessID"), DWORD("TimeDateStamp"), WIDE("OriginalFileName")};
static const struct field image_symbols[] = {
    PTR("ImageBase"), DWORD("ProcessID"), TYPED("GuidSig", FIELD_GUID), DWORD("Age"), NARROW("PDBFileName")};
static const struct field image_version[] = {
    DWORD("ImageSize"), DWORD("TimeDateStamp"), WIDE("OrigFileName"), WIDE("FileDescription"), WIDE("FileVersion"),
    WIDE("BinFileVersion"), WIDE("VerLanguage"), WIDE("ProductName"), WIDE("CompanyName"), WIDE("ProductVersion"),
    WIDE("FileId"), WIDE("ProgramId")};
static const struct etl_kernel_layout image_id_events[] = {
    {0, 0, "ImageID", ALL(image_id)},
    {32, 0, "ImageID/None", ALL_BUT(3, image_symbols)},
    {36, 0, "ImageID/DbgID_RSDS", ALL(image_symbols)},
    {37, 0, "ImageID/DbgID_ILRSDS", ALL(image_symbols)},
    {64, 0, "ImageID/FileVersion", ALL(image_version)},
    {0},
};

static const struct field event_info[] = {
    TYPED("ProviderGuid", FIELD_GUID), TYPED("EventGuid", FIELD_GUID), WORD("Id"), BYTE("Version")};
static const struct etl_kernel_layout metadata_events[] = {
    {32, 0, "MetaData/EventInfo", ALL(event_info), LESSON_EVENT_INFO},
    {33, 0, "MetaData/EventMapInfo", ALL_BUT(3, event_info)},
    {0},
};

static const struct etl_kernel_layout no_events[] = {{0}};

enum { GROUP_HEADER = 0, GROUP_PROCESS = 3, GROUP_IMAGE = 0x14, GROUP_STACK = 0x18, GROUP_COUNT };
#define KERNEL(name, events, ...) {ETL_GUID(__VA_ARGS__), ETL_KERNEL_PROVIDER, name, events, true}
#define ANY_SESSION(name, events, ...) {ETL_GUID(__VA_ARGS__), ETL_KERNEL_PROVIDER, name, events, false}
#define MERGER(name, events, ...) {ETL_GUID(__VA_ARGS__), "KernelTraceControl", name, events, false}
static const struct etl_kernel_class classes[] = {
    [GROUP_HEADER] = ANY_SESSION("EventTrace", header_events, 0x68fdd900, 0x4a3e, 0x11d1, 0x84f4, 0x0000f80464e3),
    [1] = KERNEL("DiskIO", disk_events, 0x3d6fa8d4, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c),
    [2] = KERNEL("Memory", memory_events, 0x3d6fa8d3, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c),
    [GROUP_PROCESS] = KERNEL("Process", process_events, 0x3d6fa8d0, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c),
    [4] = KERNEL("FileIO", file_events, 0x90cbdc39, 0x4a3e, 0x11d1, 0x84f4, 0x0000f80464e3),
    [5] = KERNEL("Thread", thread_events, 0x3d6fa8d1, 0xfe05, 0x11d0, 0x9dda, 0x00c04fd7ba7c),
    [6] = KERNEL("TcpIp", tcp_events, 0x9a280ac0, 0xc8e0, 0x11d1, 0x84e2, 0x00c04fb998a2),
    [8] = KERNEL("UdpIp", udp_events, 0xbf3a50c5, 0xa9c9, 0x4988, 0xa005, 0x2df0b7c80f80),
    [9] = KERNEL("Registry", registry_events, 0xae53722e, 0xc863, 0x11d2, 0x8659, 0x00c04fa321a1),
    [0x0B] = KERNEL("SystemConfig", configuration_events, 0x01853a65, 0x418f, 0x4f36, 0xaefc, 0xdc0f1d2fd235),
    [0x0F] = KERNEL("PerfInfo", profile_events, 0xce1dbfb4, 0x137e, 0x4da6, 0x87b0, 0x3f59aa102cbc),
    [GROUP_IMAGE] = KERNEL("Image", image_events, 0x2cb15d1d, 0x5fc1, 0x11d2, 0xabe1, 0x00a0c911f518),
    [GROUP_STACK] = ANY_SESSION("StackWalk", stack_events, 0xdef2fe46, 0x7bd6, 0x4b80, 0xbd94, 0xf57fe20d0ce3),
    /* These have no group. */
    [GROUP_COUNT] = ANY_SESSION("LostEvent", loss_events, 0x6a399ae0, 0x4bc6, 0x4de9, 0x870b, 0x3657f8947e7e),
    ANY_SESSION("SysConfig", system_events, 0x9b79ee91, 0xb5fd, 0x41c0, 0xa243, 0x4248e266e9d0),
    MERGER("ImageID", image_id_events, 0xb3e675d7, 0x2554, 0x4f18, 0x830b, 0x2762732560de),
    MERGER("MetaData", metadata_events, 0xbbccf6c1, 0x6cd1, 0x48c4, 0x80ff, 0x839482e37671),
};
static const struct etl_kernel_class unknown_group = KERNEL(NULL, no_events, 0, 0, 0, 0, 0);
/* clang-format on */

struct guid etl_kernel_class(uint8_t group, uint8_t opcode)
{
    const uint8_t image_load = 10;
    if (group == GROUP_PROCESS && opcode == image_load)
        group = GROUP_IMAGE;
    if (group < GROUP_COUNT && classes[group].name)
        return classes[group].guid;
    return (struct guid){{group}};
}

const struct etl_kernel_class *etl_find_kernel_class(const struct guid *guid)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (classes[i].name && memcmp(guid, &classes[i].guid, sizeof *guid) == 0)
            return &classes[i];
    bool is_only_a_group = guid->bytes[0] && memcmp(guid->bytes + 1, unknown_group.guid.bytes, sizeof *guid - 1) == 0;
    return is_only_a_group ? &unknown_group : NULL;
}

const struct etl_kernel_layout *etl_find_kernel_layout(const struct etl_kernel_class *class, uint8_t opcode,
                                                       uint8_t version)
{
    const struct etl_kernel_layout *found = NULL;
    for (const struct etl_kernel_layout *layout = class->layouts; layout->name; layout++)
        if (layout->opcode == opcode && layout->version <= version)
            found = layout;
    return found;
}

static bool is_of_group(const struct etl_record *record, unsigned group)
{
    return record->kind == ETL_RECORD_CLASSIC &&
           memcmp(&record->provider, &classes[group].guid, sizeof record->provider) == 0;
}

bool etl_is_header_class(const struct etl_record *record)
{
    return is_of_group(record, GROUP_HEADER);
}

bool etl_is_stack_class(const struct etl_record *record)
{
    return is_of_group(record, GROUP_STACK);
}
