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

#define PROCESS_IDS DWORD("ProcessID"), DWORD("ParentID"), SIGNED("SessionID", 4), SIGNED("ExitStatus", 4)
#define PROCESS_KEY PTR("UniqueProcessKey")
#define PROCESS_NAMES TYPED("UserSID", FIELD_TOKEN_SID), NARROW("ImageFileName"), WIDE("CommandLine")
static const struct field process_v1[] = {
    PTR("PageDirectoryBase"), PROCESS_IDS, TYPED("UserSID", FIELD_TOKEN_SID), NARROW("ImageFileName")};
static const struct field process_v2[] = {PROCESS_KEY, PROCESS_IDS, PROCESS_NAMES};
static const struct field process_v3[] = {PROCESS_KEY, PROCESS_IDS, PTR("PageDirectoryBase"), PROCESS_NAMES};
static const struct field process_v5[] = {
    PROCESS_KEY, PROCESS_IDS, PTR("PageDirectoryBase"), DWORD("Flags"), PROCESS_NAMES, WIDE("PackageFullName"),
    WIDE("ApplicationID"), TYPED("ExitTime", FIELD_FILETIME)};
static const struct field process_id[] = {DWORD("ProcessID")};
static const struct field process_counters[] = {
    DWORD("ProcessID"), DWORD("MemoryCount"), DWORD("HandleCount"), SKIP(4), SIZE("PeakVirtualSize"),
    SIZE("PeakWorkingSetSize"), SIZE("PeakPagefileUsage"), SIZE("QuotaPeakPagedPoolUsage"),
    SIZE("QuotaPeakNonPagedPoolUsage"), SIZE("VirtualSize"), SIZE("WorkingSetSize"), SIZE("PagefileUsage"),
    SIZE("QuotaPagedPoolUsage"), SIZE("QuotaNonPagedPoolUsage"), SIZE("PrivatePageCount")};
#define PROCESS(opcode, name, moment) \
    {opcode, 1, name, ALL(process_v1), LESSON_PROCESS, moment}, \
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
#define SWITCHED_THREADS \
    DWORD("NewThreadID"), DWORD("OldThreadID"), SIGNED("NewThreadPriority", 1), SIGNED("OldThreadPriority", 1)
#define OLD_THREAD_WAIT \
    BYTE("OldThreadWaitReason"), BYTE("OldThreadWaitMode"), BYTE("OldThreadState"), BYTE("OldThreadWaitIdealProcessor")
static const struct field context_switch_v1[] = {
    SWITCHED_THREADS, SIGNED("NewThreadQuantum", 1), SIGNED("OldThreadQuantum", 1), OLD_THREAD_WAIT};
static const struct field context_switch[] = {
    SWITCHED_THREADS, BYTE("PreviousCState"), SKIP(1), OLD_THREAD_WAIT, DWORD("NewThreadWaitTime")};
static const struct field priority_change[] = {DWORD("ThreadID"), BYTE("OldPriority"), BYTE("NewPriority")};
static const struct field enqueue[] = {PTR("Entry"), DWORD("ThreadID")};
static const struct field dequeue[] = {
    DWORD("ThreadID"), DWORD("Count"), {.name = "Entries", .type = FIELD_POINTER, .count = {EXTENT_FIELD, 1}}};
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
    {36, 1, "Thread/CSwitch", ALL(context_switch_v1)},
    {36, 2, "Thread/CSwitch", ALL(context_switch)},
    {48, 3, "Thread/SetPriority", ALL(priority_change)},
    {49, 3, "Thread/SetBasePriority", ALL(priority_change)},
    {50, 2, "Dispatcher/ReadyThread", ALL(ready_thread)},
    {51, 3, "Thread/SetPagePriority", ALL(priority_change)},
    {52, 3, "Thread/SetIoPriority", ALL(priority_change)},
    {62, 2, "Thread/Enqueue", ALL(enqueue)},
    {63, 2, "Thread/Dequeue", ALL(dequeue)},
    {72, 2, "Thread/SetName", ALL(thread_name)},
    {0},
};

static const struct field image_v0[] = {PTR("ImageBase"), DWORD("ImageSize"), WIDE("FileName")};
static const struct field image_v1[] = {PTR("ImageBase"), SIZE("ImageSize"), DWORD("ProcessID"), WIDE("FileName")};
static const struct field image[] = {
    PTR("ImageBase"), SIZE("ImageSize"), DWORD("ProcessID"), DWORD("ImageChecksum"), DWORD("TimeDateStamp"), SKIP(4),
    PTR("DefaultBase"), SKIP(16), WIDE("FileName")};
static const struct field kernel_base[] = {PTR("ImageBase")};
static const struct field hypercall_page[] = {PTR("HypercallPageVa")};
static const struct etl_kernel_layout image_events[] = {
    {10, 0, "Image/Load", ALL(image_v0)},
    {10, 1, "Image/Load", ALL(image_v1)},
    {10, 2, "Image/Load", ALL(image)},
    {2, 2, "Image/Unload", ALL(image)},
    {3, 2, "Image/DCStart", ALL(image)},
    {4, 2, "Image/DCStop", ALL(image)},
    {33, 2, "Image/KernelBase", ALL(kernel_base)},
    {34, 2, "Image/HypercallPage", ALL(hypercall_page)},
    {0},
};

#define DISK_PLACE \
    DWORD("DiskNumber"), DWORD("IrpFlags"), DWORD("TransferSize"), SKIP(4), SIGNED("ByteOffset", 8), PTR("FileKey")
static const struct field disk_transfer_v1[] = {DISK_PLACE, QWORD("HighResResponseTime")};
static const struct field disk_transfer[] = {DISK_PLACE, PTR("Irp"), QWORD("HighResResponseTime"), DWORD("ThreadID")};
static const struct field disk_start[] = {PTR("Irp"), DWORD("ThreadID")};
static const struct field disk_flush[] = {
    DWORD("DiskNumber"), DWORD("IrpFlags"), QWORD("HighResResponseTime"), PTR("Irp"), DWORD("ThreadID")};
#define DISK(opcode, name, list) {opcode, 2, name, ALL_BUT(1, list)}, {opcode, 3, name, ALL(list)}
#define DISK_TRANSFER(opcode, name) \
    {opcode, 0, name, ALL_BUT(1, disk_transfer_v1)}, {opcode, 1, name, ALL(disk_transfer_v1)}, \
    DISK(opcode, name, disk_transfer)
static const struct field driver_call[] = {
    DWORD("MajorFunction"), DWORD("MinorFunction"), PTR("RoutineAddr"), PTR("FileKey"), PTR("Irp"),
    DWORD("UniqMatchID")};
static const struct field driver_return[] = {PTR("Irp"), DWORD("UniqMatchID")};
static const struct field driver_routine[] = {PTR("Routine"), PTR("IrpPtr"), DWORD("UniqMatchID")};
static const struct field driver_completion[] = {PTR("RoutineAddr"), PTR("Irp"), DWORD("UniqMatchID")};
static const struct etl_kernel_layout disk_events[] = {
    DISK_TRANSFER(10, "DiskIO/Read"),
    DISK_TRANSFER(11, "DiskIO/Write"),
    DISK(12, "DiskIO/ReadInit", disk_start),
    DISK(13, "DiskIO/WriteInit", disk_start),
    DISK(14, "DiskIO/FlushBuffers", disk_flush),
    DISK(15, "DiskIO/FlushInit", disk_start),
    {34, 2, "DiskIO/DriverMajorFunctionCall", ALL(driver_call)},
    {35, 2, "DiskIO/DriverMajorFunctionReturn", ALL(driver_return)},
    {37, 2, "DiskIO/DriverCompletionRoutine", ALL(driver_routine)},
    {52, 2, "DiskIO/DriverCompleteRequest", ALL(driver_completion)},
    {53, 2, "DiskIO/DriverCompleteRequestReturn", ALL(driver_return)},
    {0},
};

static const struct field page_fault[] = {PTR("VirtualAddress"), PTR("ProgramCounter")};
static const struct field hard_fault[] = {
    SIGNED("InitialTime", 8), QWORD("ReadOffset"), PTR("VirtualAddress"), PTR("FileKey"), DWORD("ThreadID"),
    DWORD("ByteCount")};
static const struct field virtual_memory[] = {PTR("BaseAddr"), SIZE("Length"), DWORD("ProcessID"), DWORD("Flags")};
static const struct field heap_creation[] = {PTR("HeapHandle"), SIZE("FirstRangeSize"), DWORD("HeapRangeCreateFlags")};
static const struct field heap_range[] = {PTR("HeapHandle"), PTR("HeapRangeAddress"), SIZE("HeapRangeSize")};
static const struct field backed_image[] = {PTR("FileKey"), DWORD("DeviceChar"), WORD("FileChar"), WORD("LoadFlags")};
static const struct etl_kernel_layout memory_events[] = {
    {10, 2, "Memory/TransitionFault", ALL(page_fault)},
    {11, 2, "Memory/DemandZeroFault", ALL(page_fault)},
    {12, 2, "Memory/CopyOnWrite", ALL(page_fault)},
    {13, 2, "Memory/GuardMemory", ALL(page_fault)},
    {14, 2, "Memory/HardMemory", ALL(page_fault)},
    {15, 2, "Memory/AccessViolation", ALL(page_fault)},
    {32, 2, "Memory/HardFault", ALL(hard_fault)},
    {98, 2, "VirtualMem/Alloc", ALL(virtual_memory)},
    {99, 2, "VirtualMem/Free", ALL(virtual_memory)},
    {101, 2, "Memory/HeapRangeCreate", ALL(heap_creation)},
    {102, 2, "Memory/HeapRangeReserve", ALL(heap_range)},
    {103, 2, "Memory/HeapRangeRelease", ALL(heap_range)},
    {104, 2, "Memory/HeapRangeDestroy", ALL_BUT(2, heap_range)},
    {105, 2, "Memory/ImageLoadBacked", ALL(backed_image)},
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
#define FILE_INFO_V3 FILE_V3, PTR("FileKey"), SIZE("ExtraInfo"), DWORD("ThreadID"), DWORD("InfoClass")
static const struct field file_info_v3[] = {FILE_INFO_V3};
static const struct field file_path[] = {FILE_INFO_V3, WIDE("FileName")};
#define FILE_VIEW PTR("ViewBase"), PTR("FileKey"), QWORD("MiscInfo"), SIZE("ViewSize")
static const struct field file_view_v2[] = {FILE_VIEW, DWORD("ProcessID")};
static const struct field file_view_v3[] = {FILE_VIEW, QWORD("ByteOffset"), DWORD("ProcessID")};
static const struct field file_listing_v2[] = {FILE_V2, PTR("FileKey"), FILE_LISTING};
static const struct field file_listing_v3[] = {FILE_V3, PTR("FileKey"), DWORD("ThreadID"), FILE_LISTING};
static const struct field file_end[] = {PTR("IrpPtr"), SIZE("ExtraInfo"), DWORD("NtStatus")};
#define FILE_OPERATION(opcode, name, list) {opcode, 2, name, ALL(list##_v2)}, {opcode, 3, name, ALL(list##_v3)}
static const struct etl_kernel_layout file_events[] = {
    {0, 0, "FileIO/Name", ALL(file_name), LESSON_FILE_KEY, MOMENT_DURING},
    {32, 0, "FileIO/FileCreate", ALL(file_name), LESSON_FILE_KEY, MOMENT_START},
    {35, 0, "FileIO/FileDelete", ALL(file_name), LESSON_FILE_KEY, MOMENT_END},
    {36, 0, "FileIO/FileRundown", ALL(file_name), LESSON_FILE_KEY, MOMENT_DURING},
    FILE_OPERATION(37, "FileIO/MapFile", file_view),
    FILE_OPERATION(38, "FileIO/UnmapFile", file_view),
    FILE_OPERATION(39, "FileIO/MapFileDCStart", file_view),
    FILE_OPERATION(40, "FileIO/MapFileDCStop", file_view),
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
    {79, 3, "FileIO/DeletePath", ALL(file_path)},
    {80, 3, "FileIO/RenamePath", ALL(file_path)},
    {81, 3, "FileIO/SetLinkPath", ALL(file_path)},
    {0},
};

#define REGISTRY SIGNED("InitialTime", 8), DWORD("Status"), DWORD("Index"), PTR("KeyHandle")
static const struct field registry_key[] = {REGISTRY, WIDE("RelativeName")};
static const struct field registry_value[] = {REGISTRY, WIDE("ValueName")};
static const struct field registry_handle[] = {REGISTRY, WIDE("KeyName")};
#define REGISTRY_V1 SIZE("Status"), PTR("KeyHandle"), SIGNED("ElapsedTime", 8), DWORD("Index")
static const struct field registry_key_v1[] = {REGISTRY_V1, WIDE("RelativeName")};
static const struct field registry_value_v1[] = {REGISTRY_V1, WIDE("ValueName")};
static const struct field registry_handle_v1[] = {REGISTRY_V1, WIDE("KeyName")};
#define REGISTRY_OPERATION(opcode, name, list) {opcode, 1, name, ALL(list##_v1)}, {opcode, 2, name, ALL(list)}
static const struct etl_kernel_layout registry_events[] = {
    REGISTRY_OPERATION(10, "Registry/Create", registry_key),
    REGISTRY_OPERATION(11, "Registry/Open", registry_key),
    REGISTRY_OPERATION(12, "Registry/Delete", registry_key),
    REGISTRY_OPERATION(13, "Registry/Query", registry_key),
    REGISTRY_OPERATION(14, "Registry/SetValue", registry_value),
    REGISTRY_OPERATION(15, "Registry/DeleteValue", registry_value),
    REGISTRY_OPERATION(16, "Registry/QueryValue", registry_value),
    REGISTRY_OPERATION(17, "Registry/EnumerateKey", registry_key),
    REGISTRY_OPERATION(18, "Registry/EnumerateValueKey", registry_key),
    REGISTRY_OPERATION(19, "Registry/QueryMultipleValue", registry_key),
    REGISTRY_OPERATION(20, "Registry/SetInformation", registry_key),
    REGISTRY_OPERATION(21, "Registry/Flush", registry_key),
    {22, 1, "Registry/KCBCreate", ALL(registry_handle_v1), LESSON_REGISTRY, MOMENT_DURING},
    {22, 2, "Registry/KCBCreate", ALL(registry_handle), LESSON_REGISTRY, MOMENT_START},
    {23, 2, "Registry/KCBDelete", ALL(registry_handle), LESSON_REGISTRY, MOMENT_END},
    {24, 2, "Registry/KCBRundownBegin", ALL(registry_handle), LESSON_REGISTRY, MOMENT_DURING},
    {25, 2, "Registry/KCBRundownEnd", ALL(registry_handle), LESSON_REGISTRY, MOMENT_DURING},
    {26, 2, "Registry/Virtualize", ALL(registry_key)},
    {27, 2, "Registry/Close", ALL(registry_key)},
    {28, 2, "Registry/SetSecurity", ALL(registry_key)},
    {29, 2, "Registry/QuerySecurity", ALL(registry_key)},
    {0},
};

#define ADDRESSES(address) \
    TYPED("daddr", address), TYPED("saddr", address), TYPED("dport", FIELD_PORT), TYPED("sport", FIELD_PORT)
#define ENDS(address) DWORD("ProcessID"), DWORD("size"), ADDRESSES(address)
#define SEQUENCE DWORD("seqnum"), PTR("connid")
#define SEND_TIMES DWORD("startime"), DWORD("endtime")
#define TCP_OPTIONS WORD("mss"), WORD("sackopt"), WORD("tsopt"), WORD("wsopt"), DWORD("rcvwin"), \
    SIGNED("rcvwinscale", 2), SIGNED("sndwinscale", 2)
static const struct field oldest_packet[] = {ADDRESSES(FIELD_IPV4), DWORD("size"), DWORD("ProcessID")};
static const struct field packet_v4[] = {ENDS(FIELD_IPV4), SEQUENCE};
static const struct field packet_v6[] = {ENDS(FIELD_IPV6), SEQUENCE};
static const struct field send_v4[] = {ENDS(FIELD_IPV4), SEND_TIMES, SEQUENCE};
static const struct field send_v6[] = {ENDS(FIELD_IPV6), SEND_TIMES, SEQUENCE};
static const struct field connection_v4[] = {ENDS(FIELD_IPV4), TCP_OPTIONS, SEQUENCE};
static const struct field connection_v6[] = {ENDS(FIELD_IPV6), TCP_OPTIONS, SEQUENCE};
static const struct field network_failure[] = {WORD("Proto"), WORD("FailureCode")};
#define BOTH_IP(opcode, name, list) {opcode, 2, name, ALL(list##_v4)}, {(opcode) + 16, 2, name "IPV6", ALL(list##_v6)}
/* Version 1 is read as far as it agrees with version 2. */
#define OLD_IP(opcode, name) {opcode, 1, name, ALL_BUT(2, packet_v4)}
#define OLD_TCP(opcode, name) {opcode, 0, name, ALL(oldest_packet)}, OLD_IP(opcode, name)
static const struct etl_kernel_layout tcp_events[] = {
    OLD_TCP(10, "TcpIp/Send"),
    OLD_TCP(11, "TcpIp/Recv"),
    OLD_TCP(12, "TcpIp/Connect"),
    OLD_TCP(13, "TcpIp/Disconnect"),
    OLD_TCP(14, "TcpIp/Retransmit"),
    OLD_TCP(15, "TcpIp/Accept"),
    OLD_IP(16, "TcpIp/Reconnect"),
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
    OLD_IP(10, "UdpIp/Send"),
    OLD_IP(11, "UdpIp/Recv"),
    BOTH_IP(10, "UdpIp/Send", packet),
    BOTH_IP(11, "UdpIp/Recv", packet),
    {17, 2, "UdpIp/Fail", ALL(network_failure)},
    {0},
};

static const struct field sample[] = {PTR("InstructionPointer"), DWORD("ThreadID"), WORD("Count")};
static const struct field counter_sample[] = {PTR("InstructionPointer"), DWORD("ThreadID"), WORD("ProfileSource")};
static const struct field call_entry[] = {PTR("SysCallAddress")};
static const struct field call_exit[] = {DWORD("SysCallNtStatus")};
static const struct field interrupt[] = {SIGNED("InitialTime", 8), PTR("Routine"), BYTE("ReturnValue"), WORD("Vector")};
static const struct field mark[] = {NARROW("Value")};
static const struct field sampling[] = {DWORD("SampleSource"), DWORD("NewInterval"), DWORD("OldInterval")};
static const struct etl_kernel_layout profile_events[] = {
    {34, 0, "PerfInfo/Mark", ALL(mark)},
    {46, 2, "PerfInfo/Sample", ALL(sample)},
    {47, 2, "PerfInfo/PMCSample", ALL(counter_sample)},
    {50, 2, "PerfInfo/ISR", ALL(interrupt)},
    {51, 2, "PerfInfo/SysClEnter", ALL(call_entry)},
    {52, 2, "PerfInfo/SysClExit", ALL(call_exit)},
    {66, 2, "PerfInfo/ThreadedDPC", ALL_BUT(2, interrupt)},
    {67, 2, "PerfInfo/ISR", ALL(interrupt)},
    {68, 2, "PerfInfo/DPC", ALL_BUT(2, interrupt)},
    {69, 2, "PerfInfo/TimerDPC", ALL_BUT(2, interrupt)},
    {72, 2, "PerfInfo/SetInterval", ALL(sampling), LESSON_SAMPLING, MOMENT_DURING},
    {73, 2, "PerfInfo/CollectionStart", ALL(sampling), LESSON_SAMPLING, MOMENT_START},
    {74, 2, "PerfInfo/CollectionEnd", ALL(sampling), LESSON_SAMPLING, MOMENT_END},
    {0},
};

static const struct field message_id[] = {DWORD("MessageID")};
static const struct field message_wait[] = {DWORD("IsServerPort")};
static const struct field wait_status[] = {DWORD("Status")};
static const struct etl_kernel_layout alpc_events[] = {
    {33, 2, "ALPC/SendMessage", ALL(message_id)},
    {34, 2, "ALPC/ReceiveMessage", ALL(message_id)},
    {35, 2, "ALPC/WaitForReply", ALL(message_id)},
    {36, 2, "ALPC/WaitForNewMessage", ALL(message_wait)},
    {37, 2, "ALPC/Unwait", ALL(wait_status)},
    {0},
};

static const struct field handle[] = {PTR("Object"), DWORD("Handle"), WORD("ObjectType")};
static const struct field handle_copy[] = {
    PTR("Object"), DWORD("SourceHandle"), DWORD("TargetHandle"), DWORD("TargetProcessID"), WORD("ObjectType")};
static const struct field object_type[] = {WORD("ObjectType"), SKIP(2), WIDE("ObjectTypeName")};
static const struct field named_handle[] = {
    PTR("Object"), DWORD("ProcessID"), DWORD("Handle"), WORD("ObjectType"), WIDE("ObjectName")};
static const struct etl_kernel_layout object_events[] = {
    {32, 2, "Object/CreateHandle", ALL(handle)},
    {33, 2, "Object/CloseHandle", ALL(handle)},
    {34, 2, "Object/DuplicateHandle", ALL(handle_copy)},
    {37, 2, "Object/TypeDCEnd", ALL(object_type)},
    {39, 2, "Object/HandleDCEnd", ALL(named_handle)},
    {0},
};

static const struct field new_heap[] = {PTR("HeapHandle"), DWORD("HeapFlags")};
static const struct field heap_allocation[] = {
    PTR("HeapHandle"), SIZE("AllocSize"), PTR("AllocAddress"), DWORD("SourceID")};
static const struct field heap_reallocation[] = {
    PTR("HeapHandle"), PTR("NewAllocAddress"), PTR("OldAllocAddress"), SIZE("NewAllocSize"), SIZE("OldAllocSize"),
    DWORD("SourceID")};
static const struct field heap_release[] = {PTR("HeapHandle"), PTR("FreeAddress"), DWORD("SourceID")};
static const struct etl_kernel_layout heap_events[] = {
    {32, 0, "Heap/Create", ALL(new_heap)},
    {33, 0, "Heap/Alloc", ALL(heap_allocation)},
    {34, 0, "Heap/ReAlloc", ALL(heap_reallocation)},
    {35, 0, "Heap/Destroy", ALL_BUT(1, new_heap)},
    {36, 0, "Heap/Free", ALL(heap_release)},
    {0},
};

static const struct field split[] = {PTR("ParentIrp"), PTR("ChildIrp")};
static const struct etl_kernel_layout split_events[] = {{32, 2, "SplitIo/VolMgr", ALL(split)}, {0}};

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
static const struct field video[] = {
    DWORD("MemorySize"), DWORD("XResolution"), DWORD("YResolution"), DWORD("BitsPerPixel"), DWORD("VRefresh"),
    WIDE_OF("ChipType", 256), WIDE_OF("DACType", 256), WIDE_OF("AdapterString", 256), WIDE_OF("BiosString", 256),
    WIDE_OF("DeviceID", 256), DWORD("StateFlags")};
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
    {14, 2, "SystemConfig/Video", ALL(video)},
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
    {ETL_OPCODE_LOST_EVENT, 0, "LostEvent", NO_FIELDS},
    {33, 0, "LostEvent/Buffer", NO_FIELDS},
    {34, 0, "LostEvent/File", NO_FIELDS},
    {0},
};

/* The rest are added to a trace when it is merged. */
static const struct field system_build[] = {
    TYPED("InstallDate", FIELD_FILETIME), WIDE("BuildLab"), WIDE("ProductName")};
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
static const struct field portable_symbols[] = {
    PTR("ImageBase"), DWORD("ProcessID"), DWORD("TimeDateStamp"), WORD("MajorVersion"), WORD("MinorVersion")};
static const struct field image_version[] = {
    DWORD("ImageSize"), DWORD("TimeDateStamp"), WIDE("OrigFileName"), WIDE("FileDescription"), WIDE("FileVersion"),
    WIDE("BinFileVersion"), WIDE("VerLanguage"), WIDE("ProductName"), WIDE("CompanyName"), WIDE("ProductVersion"),
    WIDE("FileId"), WIDE("ProgramId")};
static const struct etl_kernel_layout image_id_events[] = {
    {0, 0, "ImageID", ALL(image_id)},
    {32, 0, "ImageID/None", ALL_BUT(3, image_symbols)},
    {36, 0, "ImageID/DbgID_RSDS", ALL(image_symbols)},
    {37, 0, "ImageID/DbgID_ILRSDS", ALL(image_symbols)},
    {38, 0, "ImageID/DbgPPDB", ALL(portable_symbols)},
    {40, 0, "ImageID/DbgDeterm", ALL_BUT(3, image_symbols)},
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

enum { GROUP_HEADER = 0, GROUP_PROCESS = 3, GROUP_IMAGE = 0x14, GROUP_STACK = 0x18, GROUP_COUNT = 0x1F };
enum { CLASS_LOSS = GROUP_COUNT };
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
    [7] = KERNEL("Job", no_events, 0x3282fc76, 0xfeed, 0x498e, 0x8aa7, 0xe70f459d430e),
    [8] = KERNEL("UdpIp", udp_events, 0xbf3a50c5, 0xa9c9, 0x4988, 0xa005, 0x2df0b7c80f80),
    [9] = KERNEL("Registry", registry_events, 0xae53722e, 0xc863, 0x11d2, 0x8659, 0x00c04fa321a1),
    [0x0A] = KERNEL("DbgPrint", no_events, 0x13976d09, 0xa327, 0x438c, 0x950b, 0x7f03192815c7),
    [0x0B] = KERNEL("SystemConfig", configuration_events, 0x01853a65, 0x418f, 0x4f36, 0xaefc, 0xdc0f1d2fd235),
    [0x0D] = KERNEL("Wnf", no_events, 0x42695762, 0xea50, 0x497a, 0x9068, 0x5cbbb35e0b95),
    [0x0E] = KERNEL("Pool", no_events, 0x0268a8b6, 0x74fd, 0x4302, 0x9dd0, 0x6e8f1795c0cf),
    [0x0F] = KERNEL("PerfInfo", profile_events, 0xce1dbfb4, 0x137e, 0x4da6, 0x87b0, 0x3f59aa102cbc),
    [0x10] = ANY_SESSION("Heap", heap_events, 0x222962ab, 0x6180, 0x4b88, 0xa825, 0x346b75f2a24a),
    [0x11] = KERNEL("Object", object_events, 0x89497f50, 0xeffe, 0x4440, 0x8cf2, 0xce6b1cdcaca7),
    [0x12] = KERNEL("Power", no_events, 0xe43445e0, 0x0903, 0x48c3, 0xb878, 0xff0fccebdd04),
    [0x13] = KERNEL("ModBound", no_events, 0xa9152f00, 0x3f58, 0x4bee, 0x92a1, 0x70c7d079d5dd),
    [GROUP_IMAGE] = KERNEL("Image", image_events, 0x2cb15d1d, 0x5fc1, 0x11d2, 0xabe1, 0x00a0c911f518),
    [0x15] = KERNEL("Dpc", no_events, 0xb2d14872, 0x7c5b, 0x463d, 0x8419, 0xee9bf7d23e04),
    [0x16] = KERNEL("Cache", no_events, 0x7687a439, 0xf752, 0x45b8, 0xb741, 0x321aec0f8df9),
    [0x17] = ANY_SESSION("CritSec", no_events, 0x3ac66736, 0xcc59, 0x4cff, 0x8115, 0x8df50e39816b),
    [GROUP_STACK] = ANY_SESSION("StackWalk", stack_events, 0xdef2fe46, 0x7bd6, 0x4b80, 0xbd94, 0xf57fe20d0ce3),
    [0x19] = KERNEL("Ums", no_events, 0x9aec974b, 0x5b8e, 0x4118, 0x9b92, 0x3186d8002ce5),
    [0x1A] = KERNEL("ALPC", alpc_events, 0x45d8cccd, 0x539f, 0x4b72, 0xa8b7, 0x5c683142609a),
    [0x1B] = KERNEL("SplitIo", split_events, 0xd837ca92, 0x12b9, 0x44a5, 0xad6a, 0x3a65b3578aa8),
    [0x1C] = ANY_SESSION("ThreadPool", no_events, 0xc861d0e2, 0xa2c1, 0x4d36, 0x9f9c, 0x970bab943a12),
    [0x1D] = KERNEL("Hypervisor", no_events, 0x7f2a405c, 0x69b5, 0x4bf9, 0xa1f5, 0x30e8f1afab5e),
    [0x1E] = KERNEL("HypervisorX", no_events, 0x2ce9a149, 0xeffe, 0x42f0, 0xa635, 0xa1d39e26c8f2),
    /* These have no group. */
    [CLASS_LOSS] = ANY_SESSION("LostEvent", loss_events, 0x6a399ae0, 0x4bc6, 0x4de9, 0x870b, 0x3657f8947e7e),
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

struct guid etl_loss_class(void)
{
    return classes[CLASS_LOSS].guid;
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
