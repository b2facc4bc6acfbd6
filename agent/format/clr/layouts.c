#include "format/clr/layouts.h"
#include "base/array.h"
#include "base/text.h"

/* clang-format off */
#define U8(label) {.name = (label), .type = FIELD_UINT, .size = 1}
#define U16(label) {.name = (label), .type = FIELD_UINT, .size = 2}
#define U32(label) {.name = (label), .type = FIELD_UINT, .size = 4}
#define U64(label) {.name = (label), .type = FIELD_UINT, .size = 8}
#define REAL(label) {.name = (label), .type = FIELD_FLOAT, .size = 8}
#define FLAG(label) {.name = (label), .type = FIELD_BOOL, .size = 4}
#define POINTER(label) {.name = (label), .type = FIELD_POINTER}
#define ADDRESS(label) {.name = (label), .type = FIELD_POINTER, .size = 8} /* 64 bits in a 32-bit process too. */
#define STRING(label) {.name = (label), .type = FIELD_UTF16}
#define NARROW(label) {.name = (label), .type = FIELD_UTF8}
#define UUID(label) {.name = (label), .type = FIELD_GUID}
#define CHOICE(label, bytes, names) \
    {.name = (label), .type = FIELD_UINT, .size = (bytes), .labels = (names), .label_count = COUNT_OF(names)}
#define U32_LIST(label, counted_by) \
    {.name = (label), .type = FIELD_UINT, .size = 4, .count = {EXTENT_FIELD, (counted_by)}}
#define VALUES(each, counted_by) \
    {.name = "Values", .type = FIELD_STRUCT, .count = {EXTENT_FIELD, (counted_by)}, .members = (each), \
     .member_count = COUNT_OF(each)}
#define INSTANCE U16("ClrInstanceID")
#define METHOD_PLACE \
    ADDRESS("MethodID"), ADDRESS("ModuleID"), ADDRESS("MethodStartAddress"), U32("MethodSize"), U32("MethodToken"), \
    U32("MethodFlags")
#define METHOD_NAMES STRING("MethodNamespace"), STRING("MethodName"), STRING("MethodSignature")
#define MODULE_PATHS U32("ModuleFlags"), U32("Reserved1"), STRING("ModuleILPath"), STRING("ModuleNativePath")

static const struct field_label gc_reasons[] = {
    {0, "AllocSmall"}, {1, "Induced"}, {2, "LowMemory"}, {3, "Empty"}, {4, "AllocLarge"}, {5, "OutOfSpaceSOH"},
    {6, "OutOfSpaceLOH"}, {7, "InducedNotForced"}, {8, "Stress"}, {9, "InducedLowMemory"}, {10, "InducedCompacting"}};
static const struct field_label gc_types[] = {{0, "NonConcurrentGC"}, {1, "BackgroundGC"}, {2, "ForegroundGC"}};
static const struct field_label suspend_reasons[] = {
    {0, "SuspendOther"}, {1, "SuspendForGC"}, {2, "SuspendForAppDomainShutdown"}, {3, "SuspendForCodePitching"},
    {4, "SuspendForShutdown"}, {5, "SuspendForDebugger"}, {6, "SuspendForGCPrep"}, {7, "SuspendForDebuggerSweep"}};
static const struct field_label allocation_kinds[] = {{0, "Small"}, {1, "Large"}, {2, "Pinned"}};
static const struct field_label contention_kinds[] = {{0, "Managed"}, {1, "Native"}};
static const struct field_label sample_kinds[] = {{0, "Error"}, {1, "External"}, {2, "Managed"}};
static const struct field_label adjustment_reasons[] = {
    {0, "Warmup"}, {1, "Initializing"}, {2, "RandomMove"}, {3, "ClimbingMove"}, {4, "ChangePoint"},
    {5, "Stabilizing"}, {6, "Starvation"}, {7, "ThreadTimedOut"}, {8, "CooperativeBlocking"}};

static const struct field instance[] = {INSTANCE};
static const struct field gc_start_v0[] = {U32("Count"), CHOICE("Reason", 4, gc_reasons)};
static const struct field gc_start[] = {
    U32("Count"), U32("Depth"), CHOICE("Reason", 4, gc_reasons), CHOICE("Type", 4, gc_types), INSTANCE,
    U64("ClientSequenceNumber")};
static const struct field gc_end_v0[] = {U32("Count"), U16("Depth")};
static const struct field gc_end[] = {U32("Count"), U32("Depth"), INSTANCE};
static const struct field gc_heap_stats[] = {
    U64("GenerationSize0"), U64("TotalPromotedSize0"), U64("GenerationSize1"), U64("TotalPromotedSize1"),
    U64("GenerationSize2"), U64("TotalPromotedSize2"), U64("GenerationSize3"), U64("TotalPromotedSize3"),
    U64("FinalizationPromotedSize"), U64("FinalizationPromotedCount"), U32("PinnedObjectCount"),
    U32("SinkBlockCount"), U32("GCHandleCount"), INSTANCE, U64("GenerationSize4"), U64("TotalPromotedSize4")};
static const struct field gc_create_segment[] = {ADDRESS("Address"), U64("Size"), U32("Type"), INSTANCE};
static const struct field gc_free_segment[] = {ADDRESS("Address"), INSTANCE};
static const struct field gc_suspend_v0[] = {CHOICE("Reason", 2, suspend_reasons)};
static const struct field gc_suspend[] = {CHOICE("Reason", 4, suspend_reasons), U32("Count"), INSTANCE};
static const struct field gc_allocation[] = {
    U32("AllocationAmount"), CHOICE("AllocationKind", 4, allocation_kinds), INSTANCE, U64("AllocationAmount64"),
    POINTER("TypeID"), STRING("TypeName"), U32("HeapIndex"), POINTER("Address"), U64("ObjectSize")};
static const struct field count_only[] = {U32("Count"), INSTANCE};
static const struct field surviving_range[] = {POINTER("RangeBase"), U64("RangeLength")};
static const struct field gc_surviving[] = {U32("Index"), U32("Count"), INSTANCE, VALUES(surviving_range, 1)};
static const struct field moved_range[] = {POINTER("OldRangeBase"), POINTER("NewRangeBase"), U64("RangeLength")};
static const struct field gc_moved[] = {U32("Index"), U32("Count"), INSTANCE, VALUES(moved_range, 1)};
static const struct field bulk_type_value[] = {
    ADDRESS("TypeID"), ADDRESS("ModuleID"), U32("TypeNameID"), U32("Flags"), U8("CorElementType"), STRING("Name"),
    {.name = "TypeParameters", .type = FIELD_POINTER, .size = 8, .count = {EXTENT_PREFIX32, 0}}};
static const struct field bulk_type[] = {U32("Count"), INSTANCE, VALUES(bulk_type_value, 0)};
static const struct field gc_generation_range[] = {
    U8("Generation"), POINTER("RangeStart"), U64("RangeUsedLength"), U64("RangeReservedLength"), INSTANCE};
static const struct field sampled_allocation[] = {
    POINTER("Address"), POINTER("TypeID"), U32("ObjectCountForTypeSample"), U64("TotalSizeForTypeSample"), INSTANCE};
static const struct field finalize_object[] = {POINTER("TypeID"), POINTER("ObjectID"), INSTANCE};
static const struct field pin_object[] = {
    POINTER("HandleID"), POINTER("ObjectID"), U64("ObjectSize"), STRING("TypeName"), INSTANCE};
static const struct field gc_triggered[] = {CHOICE("Reason", 4, gc_reasons), INSTANCE};
static const struct field gc_dynamic[] = {
    STRING("Name"), U32("DataSize"), {.name = "Data", .type = FIELD_BYTES, .length = {EXTENT_FIELD, 1}}, INSTANCE};
static const struct field pressure_up[] = {U64("BytesAllocated"), INSTANCE};
static const struct field pressure_down[] = {U64("BytesFreed"), INSTANCE};
static const struct field gc_mark[] = {U32("HeapNum"), INSTANCE, U32("Type"), U64("Bytes")};
static const struct field gc_join[] = {U32("Heap"), U32("JoinTime"), U32("JoinType"), INSTANCE, U32("JoinID")};
static const struct field generation_history[] = {
    POINTER("SizeBefore"), POINTER("FreeListBefore"), POINTER("FreeObjBefore"), POINTER("SizeAfter"),
    POINTER("FreeListAfter"), POINTER("FreeObjAfter"), POINTER("In"), POINTER("PinnedSurv"),
    POINTER("NonePinnedSurv"), POINTER("NewAllocation")};
static const struct field gc_heap_history[] = {
    INSTANCE, POINTER("FreeListAllocated"), POINTER("FreeListRejected"), POINTER("EndOfSegAllocated"),
    POINTER("CondemnedAllocated"), POINTER("PinnedAllocated"), POINTER("PinnedAllocatedAdvance"),
    U32("RunningFreeListEfficiency"), U32("CondemnReasons0"), U32("CondemnReasons1"), U32("CompactMechanisms"),
    U32("ExpandMechanisms"), U32("HeapIndex"), POINTER("ExtraGen0Commit"), U32("Count"),
    VALUES(generation_history, 14)};
static const struct field gc_global_history[] = {
    U64("FinalYoungestDesired"), {.name = "NumHeaps", .type = FIELD_INT, .size = 4}, U32("CondemnedGeneration"),
    U32("Gen0ReductionCount"), CHOICE("Reason", 4, gc_reasons), U32("GlobalMechanisms"), INSTANCE, U32("PauseMode"),
    U32("MemoryPressure"), U32("CondemnReasons0"), U32("CondemnReasons1"), U32("Count"), U32_LIST("Values", 11)};
static const struct field gc_large_compaction[] = {INSTANCE, U16("Count")};
static const struct field gc_buckets[] = {INSTANCE, U16("BucketKind"), U64("TotalSize"), U16("Count")};
static const struct field gc_settings[] = {
    U64("HardLimit"), U64("LOHThreshold"), U64("PhysicalMemoryConfig"), U64("Gen0MinBudgetConfig"),
    U64("Gen0MaxBudgetConfig"), U32("HighMemPercentConfig"), U32("BitSettings"), INSTANCE};
static const struct field root_edge[] = {
    POINTER("RootedNodeAddress"), U8("GCRootKind"), U32("GCRootFlag"), POINTER("GCRootID")};
static const struct field gc_roots[] = {U32("Index"), U32("Count"), INSTANCE, VALUES(root_edge, 1)};
static const struct field heap_node[] = {POINTER("Address"), U64("Size"), ADDRESS("TypeID"), U64("EdgeCount")};
static const struct field gc_nodes[] = {U32("Index"), U32("Count"), INSTANCE, VALUES(heap_node, 1)};
static const struct field heap_edge[] = {POINTER("Value"), U32("ReferencingFieldID")};
static const struct field gc_edges[] = {U32("Index"), U32("Count"), INSTANCE, VALUES(heap_edge, 1)};
static const struct field handle_set[] = {
    POINTER("HandleID"), POINTER("ObjectID"), U32("Kind"), U32("Generation"), ADDRESS("AppDomainID"), INSTANCE};
static const struct field handle_destroyed[] = {POINTER("HandleID"), INSTANCE};
static const struct field allocation_sample[] = {
    CHOICE("AllocationKind", 4, allocation_kinds), INSTANCE, POINTER("TypeID"), STRING("TypeName"), POINTER("Address"),
    U64("ObjectSize"), U64("SampledByteOffset")};
static const struct field domain_allocation[] = {ADDRESS("AppDomainID"), U64("Allocated"), INSTANCE};
static const struct field domain_survival[] = {
    ADDRESS("AppDomainID"), U64("Survived"), U64("ProcessSurvived"), INSTANCE};

static const struct field worker_counts[] = {U32("ActiveWorkerThreadCount"), U32("RetiredWorkerThreadCount"), INSTANCE};
static const struct field worker_counts_v0[] = {U32("WorkerThreadCount"), U32("RetiredWorkerThreads")};
static const struct field io_thread_counts[] = {U32("IOThreadCount"), U32("RetiredIOThreads"), INSTANCE};
static const struct field pool_sample[] = {REAL("Throughput"), INSTANCE};
static const struct field pool_adjustment[] = {
    REAL("AverageThroughput"), U32("NewWorkerThreadCount"), CHOICE("Reason", 4, adjustment_reasons), INSTANCE};
static const struct field pool_stats[] = {
    REAL("Duration"), REAL("Throughput"), REAL("ThreadWave"), REAL("ThroughputWave"), REAL("ThroughputErrorEstimate"),
    REAL("AverageThroughputErrorEstimate"), REAL("ThroughputRatio"), REAL("Confidence"), REAL("NewControlSetting"),
    U16("NewThreadWaveMagnitude"), INSTANCE};
static const struct field yield_measurement[] = {INSTANCE, REAL("NsPerYield"), REAL("EstablishedNsPerYield")};
static const struct field pool_limits[] = {
    U16("MinWorkerThreads"), U16("MaxWorkerThreads"), U16("MinIOCompletionThreads"), U16("MaxIOCompletionThreads"),
    INSTANCE};
static const struct field pool_work[] = {POINTER("WorkID"), INSTANCE};
static const struct field pool_io_enqueue[] = {
    POINTER("NativeOverlapped"), POINTER("Overlapped"), FLAG("MultiDequeues"), INSTANCE};
static const struct field pool_io[] = {POINTER("NativeOverlapped"), POINTER("Overlapped"), INSTANCE};
static const struct field thread_start[] = {POINTER("ID"), INSTANCE};
static const struct field thread_created[] = {
    ADDRESS("ManagedThreadID"), ADDRESS("AppDomainID"), U32("Flags"), U32("ManagedThreadIndex"), U32("OSThreadID"),
    INSTANCE};
static const struct field thread_ended[] = {ADDRESS("ManagedThreadID"), ADDRESS("AppDomainID"), INSTANCE};
static const struct field thread_sample[] = {CHOICE("Type", 4, sample_kinds)};

static const struct field exception[] = {
    STRING("ExceptionType"), STRING("ExceptionMessage"), POINTER("ExceptionEIP"), U32("ExceptionHRESULT"),
    U16("ExceptionFlags"), INSTANCE};
static const struct field handler[] = {ADDRESS("EntryEIP"), ADDRESS("MethodID"), STRING("MethodName"), INSTANCE};
static const struct field contention_start[] = {
    CHOICE("ContentionFlags", 1, contention_kinds), INSTANCE, POINTER("LockID"), POINTER("AssociatedObjectID"),
    U64("LockOwnerThreadID")};
static const struct field contention_stop[] = {
    CHOICE("ContentionFlags", 1, contention_kinds), INSTANCE, REAL("DurationNs")};
static const struct field lock_created[] = {POINTER("LockID"), POINTER("AssociatedObjectID"), INSTANCE};
static const struct field wait_start[] = {U8("WaitSource"), POINTER("AssociatedObjectID"), INSTANCE};
static const struct field stack_walk[] = {
    INSTANCE, U8("Reserved1"), U8("Reserved2"), U32("FrameCount"),
    {.name = "Stack", .type = FIELD_POINTER, .count = {EXTENT_FIELD, 3}}};

static const struct field method[] = {METHOD_PLACE, INSTANCE, U64("ReJITID")};
static const struct field method_verbose[] = {METHOD_PLACE, METHOD_NAMES, INSTANCE, U64("ReJITID")};
static const struct field method_jitting[] = {
    ADDRESS("MethodID"), ADDRESS("ModuleID"), U32("MethodToken"), U32("MethodILSize"), METHOD_NAMES, INSTANCE};
static const struct field method_entry[] = {ADDRESS("MethodID"), METHOD_NAMES, ADDRESS("EntryPoint"), INSTANCE};
static const struct field method_map[] = {
    ADDRESS("MethodID"), U64("ReJITID"), U8("MethodExtent"), U16("CountOfMapEntries"), U32_LIST("ILOffsets", 3),
    U32_LIST("NativeOffsets", 3), INSTANCE, U64("ILVersionID")};
static const struct field method_details[] = {
    ADDRESS("MethodID"), ADDRESS("TypeID"), U32("MethodToken"), U32("TypeParameterCount"), ADDRESS("LoaderModuleID"),
    {.name = "TypeParameters", .type = FIELD_POINTER, .size = 8, .count = {EXTENT_FIELD, 3}}};
static const struct field method_lookup[] = {ADDRESS("MethodID"), INSTANCE};
static const struct field method_memory[] = {
    ADDRESS("MethodID"), ADDRESS("ModuleID"), U64("JitHotCodeRequestSize"), U64("JitRODataRequestSize"),
    U64("AllocatedSizeForJitCode"), U32("JitAllocFlag"), INSTANCE};
#define NAMES_OF(role) STRING(role "Namespace"), STRING(role "Name"), STRING(role "NameSignature")
#define INLINING NAMES_OF("MethodBeingCompiled"), NAMES_OF("Inliner"), NAMES_OF("Inlinee")
#define TAIL_CALL NAMES_OF("MethodBeingCompiled"), NAMES_OF("Caller"), NAMES_OF("Callee"), FLAG("TailPrefix")
static const struct field inlined[] = {INLINING, INSTANCE};
static const struct field not_inlined_ansi[] = {INLINING, FLAG("FailAlways"), NARROW("FailReason"), INSTANCE};
static const struct field not_inlined[] = {INLINING, FLAG("FailAlways"), STRING("FailReason"), INSTANCE};
static const struct field tail_call[] = {TAIL_CALL, U32("TailCallType"), INSTANCE};
static const struct field no_tail_call_ansi[] = {TAIL_CALL, NARROW("FailReason"), INSTANCE};
static const struct field no_tail_call[] = {TAIL_CALL, STRING("FailReason"), INSTANCE};
#define INTEROP_METHOD \
    U32("ManagedInteropMethodToken"), STRING("ManagedInteropMethodNamespace"), STRING("ManagedInteropMethodName"), \
    STRING("ManagedInteropMethodSignature")
static const struct field stub_made[] = {
    INSTANCE, ADDRESS("ModuleID"), ADDRESS("StubMethodID"), U32("StubFlags"), INTEROP_METHOD,
    STRING("NativeMethodSignature"), STRING("StubMethodSignature"), STRING("StubMethodILCode")};
static const struct field stub_found[] = {INSTANCE, ADDRESS("ModuleID"), ADDRESS("StubMethodID"), INTEROP_METHOD};
static const struct field tiering_settings[] = {INSTANCE, U32("Flags")};
static const struct field tiering_resume[] = {INSTANCE, U32("NewMethodCount")};
static const struct field tiering_work[] = {INSTANCE, U32("PendingMethodCount"), U32("JittedMethodCount")};

static const struct field type_load[] = {
    U32("TypeLoadStartID"), INSTANCE, U16("LoadLevel"), ADDRESS("TypeID"), STRING("TypeName")};
static const struct field strong_name[] = {
    U32("VerificationFlags"), U32("ErrorCode"), STRING("FullyQualifiedAssemblyName"), INSTANCE};
static const struct field authenticode[] = {U32("VerificationFlags"), U32("ErrorCode"), STRING("ModulePath"), INSTANCE};
#define SOUGHT_ASSEMBLY INSTANCE, STRING("AssemblyName")
#define FOUND_ASSEMBLY STRING("ResultAssemblyName"), STRING("ResultAssemblyPath")
static const struct field assembly_search[] = {
    SOUGHT_ASSEMBLY, STRING("AssemblyPath"), STRING("RequestingAssembly"), STRING("AssemblyLoadContext"),
    STRING("RequestingAssemblyLoadContext"), FLAG("Success"), FOUND_ASSEMBLY, FLAG("Cached")};
static const struct field resolution[] = {
    SOUGHT_ASSEMBLY, U16("Stage"), STRING("AssemblyLoadContext"), U16("Result"), FOUND_ASSEMBLY,
    STRING("ErrorMessage")};
static const struct field context_handler[] = {
    SOUGHT_ASSEMBLY, STRING("HandlerName"), STRING("AssemblyLoadContext"), FOUND_ASSEMBLY};
static const struct field domain_handler[] = {SOUGHT_ASSEMBLY, STRING("HandlerName"), FOUND_ASSEMBLY};
static const struct field load_from_handler[] = {
    SOUGHT_ASSEMBLY, FLAG("IsTrackedLoad"), STRING("RequestingAssemblyPath"), STRING("ComputedRequestedAssemblyPath")};
static const struct field path_probed[] = {
    INSTANCE, STRING("FilePath"), U16("Source"), {.name = "Result", .type = FIELD_INT, .size = 4}};
static const struct field domain_module[] = {
    ADDRESS("ModuleID"), ADDRESS("AssemblyID"), ADDRESS("AppDomainID"), MODULE_PATHS, INSTANCE};
static const struct field module[] = {
    ADDRESS("ModuleID"), ADDRESS("AssemblyID"), MODULE_PATHS, INSTANCE, UUID("ManagedPdbSignature"),
    U32("ManagedPdbAge"), STRING("ManagedPdbBuildPath"), UUID("NativePdbSignature"), U32("NativePdbAge"),
    STRING("NativePdbBuildPath"), STRING("NativeBuildID")};
static const struct field assembly_v0[] = {
    ADDRESS("AssemblyID"), ADDRESS("AppDomainID"), U32("AssemblyFlags"), STRING("FullyQualifiedAssemblyName")};
static const struct field assembly[] = {
    ADDRESS("AssemblyID"), ADDRESS("AppDomainID"), ADDRESS("BindingID"), U32("AssemblyFlags"),
    STRING("FullyQualifiedAssemblyName"), INSTANCE};
static const struct field domain[] = {
    ADDRESS("AppDomainID"), U32("AppDomainFlags"), STRING("AppDomainName"), U32("AppDomainIndex"), INSTANCE};
static const struct field runtime_information[] = {
    INSTANCE, U16("Sku"), U16("BclMajorVersion"), U16("BclMinorVersion"), U16("BclBuildNumber"), U16("BclQfeNumber"),
    U16("VMMajorVersion"), U16("VMMinorVersion"), U16("VMBuildNumber"), U16("VMQfeNumber"), U32("StartupFlags"),
    U8("StartupMode"), STRING("CommandLine"), UUID("ComObjectGuid"), STRING("RuntimeDllPath")};
static const struct field checkpoint[] = {
    INSTANCE, STRING("Name"), {.name = "Timestamp", .type = FIELD_INT, .size = 8}};

/* A version mostly appends fields, so one layout serves a run of versions: from `version` on, each has as many of
 * `fields` as `counts` says. A 0 after the first count ends the run. A later layout of the same id takes over. */
struct layout {
    uint16_t id;
    uint8_t version;
    const char *name;
    const struct field *fields;
    uint8_t counts[5];
};
#define WHOLE(fields) (fields), {COUNT_OF(fields)}

static const struct layout runtime_layouts[] = {
    {1, 0, "GCStart", WHOLE(gc_start_v0)},
    {1, 1, "GCStart", gc_start, {5, 6}},
    {2, 0, "GCEnd", WHOLE(gc_end_v0)},
    {2, 1, "GCEnd", WHOLE(gc_end)},
    {3, 0, "GCRestartEEEnd", instance, {0, 1}},
    {4, 0, "GCHeapStats", gc_heap_stats, {13, 14, 16}},
    {5, 0, "GCCreateSegment", gc_create_segment, {3, 4}},
    {6, 0, "GCFreeSegment", gc_free_segment, {1, 2}},
    {7, 0, "GCRestartEEBegin", instance, {0, 1}},
    {8, 0, "GCSuspendEEEnd", instance, {0, 1}},
    {9, 0, "GCSuspendEEBegin", WHOLE(gc_suspend_v0)},
    {9, 1, "GCSuspendEEBegin", WHOLE(gc_suspend)},
    {10, 0, "GCAllocationTick", gc_allocation, {2, 3, 7, 8, 9}},
    {11, 0, "GCCreateConcurrentThread", instance, {0, 1}},
    {12, 0, "GCTerminateConcurrentThread", instance, {0, 1}},
    {13, 0, "GCFinalizersEnd", count_only, {1, 2}},
    {14, 0, "GCFinalizersBegin", instance, {0, 1}},
    {15, 0, "BulkType", WHOLE(bulk_type)},
    {16, 0, "GCBulkRootEdge", WHOLE(gc_roots)},
    {18, 0, "GCBulkNode", WHOLE(gc_nodes)},
    {19, 0, "GCBulkEdge", WHOLE(gc_edges)},
    {20, 0, "GCSampledObjectAllocationHigh", WHOLE(sampled_allocation)},
    {21, 0, "GCBulkSurvivingObjectRanges", WHOLE(gc_surviving)},
    {22, 0, "GCBulkMovedObjectRanges", WHOLE(gc_moved)},
    {23, 0, "GCGenerationRange", WHOLE(gc_generation_range)},
    {25, 0, "GCMarkStackRoots", gc_mark, {2}},
    {26, 0, "GCMarkFinalizeQueueRoots", gc_mark, {2}},
    {27, 0, "GCMarkHandles", gc_mark, {2}},
    {28, 0, "GCMarkOlderGenerationRoots", gc_mark, {2}},
    {29, 0, "FinalizeObject", WHOLE(finalize_object)},
    {30, 0, "SetGCHandle", WHOLE(handle_set)},
    {31, 0, "DestroyGCHandle", WHOLE(handle_destroyed)},
    {32, 0, "GCSampledObjectAllocationLow", WHOLE(sampled_allocation)},
    {33, 0, "PinObjectAtGCTime", WHOLE(pin_object)},
    {35, 0, "GCTriggered", WHOLE(gc_triggered)},
    {39, 0, "GCDynamicEvent", WHOLE(gc_dynamic)},
    {40, 0, "WorkerThreadCreate", WHOLE(worker_counts_v0)},
    {41, 0, "WorkerThreadTerminate", WHOLE(worker_counts_v0)},
    {42, 0, "WorkerThreadRetire", WHOLE(worker_counts_v0)},
    {43, 0, "WorkerThreadUnretire", WHOLE(worker_counts_v0)},
    {44, 0, "IOThreadCreate", io_thread_counts, {2, 3}},
    {45, 0, "IOThreadTerminate", io_thread_counts, {2, 3}},
    {46, 0, "IOThreadRetire", io_thread_counts, {2, 3}},
    {47, 0, "IOThreadUnretire", io_thread_counts, {2, 3}},
    {50, 0, "ThreadPoolWorkerThreadStart", WHOLE(worker_counts)},
    {51, 0, "ThreadPoolWorkerThreadStop", WHOLE(worker_counts)},
    {52, 0, "ThreadPoolWorkerThreadRetirementStart", WHOLE(worker_counts)},
    {53, 0, "ThreadPoolWorkerThreadRetirementStop", WHOLE(worker_counts)},
    {54, 0, "ThreadPoolWorkerThreadAdjustmentSample", WHOLE(pool_sample)},
    {55, 0, "ThreadPoolWorkerThreadAdjustmentAdjustment", WHOLE(pool_adjustment)},
    {56, 0, "ThreadPoolWorkerThreadAdjustmentStats", WHOLE(pool_stats)},
    {57, 0, "ThreadPoolWorkerThreadWait", WHOLE(worker_counts)},
    {58, 0, "YieldProcessorMeasurement", WHOLE(yield_measurement)},
    {59, 0, "ThreadPoolMinMaxThreads", WHOLE(pool_limits)},
    {60, 0, "ThreadPoolWorkingThreadCount", WHOLE(count_only)},
    {61, 0, "ThreadPoolEnqueue", WHOLE(pool_work)},
    {62, 0, "ThreadPoolDequeue", WHOLE(pool_work)},
    {63, 0, "ThreadPoolIOEnqueue", WHOLE(pool_io_enqueue)},
    {64, 0, "ThreadPoolIODequeue", WHOLE(pool_io)},
    {65, 0, "ThreadPoolIOPack", WHOLE(pool_io)},
    {70, 0, "ThreadCreating", WHOLE(thread_start)},
    {71, 0, "ThreadRunning", WHOLE(thread_start)},
    {72, 0, "MethodDetails", WHOLE(method_details)},
    {73, 0, "TypeLoadStart", type_load, {2}},
    {74, 0, "TypeLoadStop", WHOLE(type_load)},
    {80, 0, "ExceptionThrown", exception, {0, 6}},
    {81, 0, "ContentionStart", contention_start, {0, 2, 5}},
    {82, 0, "CLRStackWalk", WHOLE(stack_walk)},
    {83, 0, "AppDomainMemAllocated", WHOLE(domain_allocation)},
    {84, 0, "AppDomainMemSurvived", WHOLE(domain_survival)},
    {85, 0, "ThreadCreated", WHOLE(thread_created)},
    {86, 0, "ThreadTerminated", WHOLE(thread_ended)},
    {87, 0, "ThreadDomainEnter", WHOLE(thread_ended)},
    {88, 0, "ILStubGenerated", WHOLE(stub_made)},
    {89, 0, "ILStubCacheHit", WHOLE(stub_found)},
    {90, 0, "ContentionLockCreated", WHOLE(lock_created)},
    {91, 0, "ContentionStop", contention_stop, {2, 3}},
    {135, 0, "DCStartCompleteV2", NULL, {0}},
    {136, 0, "DCEndCompleteV2", NULL, {0}},
    {137, 0, "MethodDCStartV2", method, {6}},
    {138, 0, "MethodDCEndV2", method, {6}},
    {139, 0, "MethodDCStartVerboseV2", method_verbose, {9}},
    {140, 0, "MethodDCEndVerboseV2", method_verbose, {9}},
    {141, 0, "MethodLoad", method, {6, 7, 8}},
    {142, 0, "MethodUnload", method, {6, 7, 8}},
    {143, 0, "MethodLoadVerbose", method_verbose, {9, 10, 11}},
    {144, 0, "MethodUnloadVerbose", method_verbose, {9, 10, 11}},
    {145, 0, "MethodJittingStarted", method_jitting, {7, 8}},
    {146, 0, "MethodJitMemoryAllocatedForCode", WHOLE(method_memory)},
    {149, 0, "ModuleDCStartV2", module, {6}},
    {150, 0, "ModuleDCEndV2", module, {6}},
    {151, 0, "DomainModuleLoad", domain_module, {7, 8}},
    {152, 0, "ModuleLoad", module, {6, 7, 13, 14}},
    {153, 0, "ModuleUnload", module, {6, 7, 13}},
    {154, 0, "AssemblyLoad", WHOLE(assembly_v0)},
    {154, 1, "AssemblyLoad", WHOLE(assembly)},
    {155, 0, "AssemblyUnload", WHOLE(assembly_v0)},
    {155, 1, "AssemblyUnload", WHOLE(assembly)},
    {156, 0, "AppDomainLoad", domain, {3, 5}},
    {157, 0, "AppDomainUnload", domain, {3, 5}},
    {159, 0, "R2RGetEntryPoint", WHOLE(method_entry)},
    {160, 0, "R2RGetEntryPointStart", WHOLE(method_lookup)},
    {181, 0, "StrongNameVerificationStart", strong_name, {3, 4}},
    {182, 0, "StrongNameVerificationStop", strong_name, {3, 4}},
    {183, 0, "AuthenticodeVerificationStart", authenticode, {3, 4}},
    {184, 0, "AuthenticodeVerificationStop", authenticode, {3, 4}},
    {185, 0, "MethodJitInliningSucceeded", WHOLE(inlined)},
    {186, 0, "MethodJitInliningFailedAnsi", WHOLE(not_inlined_ansi)},
    {187, 0, "RuntimeInformationStart", WHOLE(runtime_information)},
    {188, 0, "MethodJitTailCallSucceeded", WHOLE(tail_call)},
    {189, 0, "MethodJitTailCallFailedAnsi", WHOLE(no_tail_call_ansi)},
    {190, 0, "MethodILToNativeMap", method_map, {7, 8}},
    {191, 0, "MethodJitTailCallFailed", WHOLE(no_tail_call)},
    {192, 0, "MethodJitInliningFailed", WHOLE(not_inlined)},
    {200, 0, "IncreaseMemoryPressure", WHOLE(pressure_up)},
    {201, 0, "DecreaseMemoryPressure", WHOLE(pressure_down)},
    {202, 0, "GCMarkWithType", WHOLE(gc_mark)},
    {203, 2, "GCJoin", WHOLE(gc_join)},
    {204, 3, "GCPerHeapHistory", WHOLE(gc_heap_history)},
    {205, 2, "GCGlobalHeapHistory", gc_global_history, {9, 11, 13}},
    {206, 0, "GenAwareBegin", WHOLE(count_only)},
    {207, 0, "GenAwareEnd", WHOLE(count_only)},
    {208, 0, "GCLOHCompact", WHOLE(gc_large_compaction)},
    {209, 0, "GCFitBucketInfo", WHOLE(gc_buckets)},
    {250, 0, "ExceptionCatchStart", WHOLE(handler)},
    {251, 0, "ExceptionCatchStop", NULL, {0}},
    {252, 0, "ExceptionFinallyStart", WHOLE(handler)},
    {253, 0, "ExceptionFinallyStop", NULL, {0}},
    {254, 0, "ExceptionFilterStart", WHOLE(handler)},
    {255, 0, "ExceptionFilterStop", NULL, {0}},
    {256, 0, "ExceptionThrownStop", NULL, {0}},
    {280, 0, "TieredCompilationSettings", WHOLE(tiering_settings)},
    {281, 0, "TieredCompilationPause", WHOLE(instance)},
    {282, 0, "TieredCompilationResume", WHOLE(tiering_resume)},
    {283, 0, "TieredCompilationBackgroundJitStart", tiering_work, {2}},
    {284, 0, "TieredCompilationBackgroundJitStop", WHOLE(tiering_work)},
    {290, 0, "AssemblyLoadStart", assembly_search, {6}},
    {291, 0, "AssemblyLoadStop", WHOLE(assembly_search)},
    {292, 0, "ResolutionAttempted", WHOLE(resolution)},
    {293, 0, "AssemblyLoadContextResolvingHandlerInvoked", WHOLE(context_handler)},
    {294, 0, "AppDomainAssemblyResolveHandlerInvoked", WHOLE(domain_handler)},
    {295, 0, "AssemblyLoadFromResolveHandlerInvoked", WHOLE(load_from_handler)},
    {296, 0, "KnownPathProbed", WHOLE(path_probed)},
    {300, 0, "ExecutionCheckpoint", WHOLE(checkpoint)},
    {301, 0, "WaitHandleWaitStart", WHOLE(wait_start)},
    {302, 0, "WaitHandleWaitStop", WHOLE(instance)},
    {303, 0, "AllocationSampled", WHOLE(allocation_sample)},
    {0},
};

static const struct layout rundown_layouts[] = {
    {0, 0, "CLRStackWalkDCStart", WHOLE(stack_walk)},
    {10, 0, "GCSettingsRundown", WHOLE(gc_settings)},
    {141, 0, "MethodDCStart", method, {6, 7, 8}},
    {142, 0, "MethodDCEnd", method, {6, 7, 8}},
    {143, 0, "MethodDCStartVerbose", method_verbose, {9, 10, 11}},
    {144, 0, "MethodDCEndVerbose", method_verbose, {9, 10, 11}},
    {145, 0, "DCStartComplete", instance, {0, 1}},
    {146, 0, "DCEndComplete", instance, {0, 1}},
    {147, 0, "DCStartInit", instance, {0, 1}},
    {148, 0, "DCEndInit", instance, {0, 1}},
    {149, 0, "MethodDCStartILToNativeMap", method_map, {7, 8}},
    {150, 0, "MethodDCEndILToNativeMap", method_map, {7, 8}},
    {151, 0, "DomainModuleDCStart", domain_module, {7, 8}},
    {152, 0, "DomainModuleDCEnd", domain_module, {7, 8}},
    {153, 0, "ModuleDCStart", module, {6, 7, 13}},
    {154, 0, "ModuleDCEnd", module, {6, 7, 13}},
    {155, 0, "AssemblyDCStart", WHOLE(assembly_v0)},
    {155, 1, "AssemblyDCStart", WHOLE(assembly)},
    {156, 0, "AssemblyDCEnd", WHOLE(assembly_v0)},
    {156, 1, "AssemblyDCEnd", WHOLE(assembly)},
    {157, 0, "AppDomainDCStart", domain, {3, 5}},
    {158, 0, "AppDomainDCEnd", domain, {3, 5}},
    {159, 0, "ThreadDC", WHOLE(thread_created)},
    {187, 0, "RuntimeInformationDCStart", WHOLE(runtime_information)},
    {280, 0, "TieredCompilationSettingsDCStart", WHOLE(tiering_settings)},
    {300, 0, "ExecutionCheckpointDCEnd", WHOLE(checkpoint)},
    {0},
};

static const struct layout sampler_layouts[] = {{0, 0, "ThreadSample", WHOLE(thread_sample)}, {0}};

static const struct {
    const char *name;
    struct guid guid;
    const struct layout *layouts;
} providers[] = {
    {CLR_PROVIDER, /* e13c0d23-ccbc-4e12-931b-d9cc2eee27e4 */
     {{0x23, 0x0d, 0x3c, 0xe1, 0xbc, 0xcc, 0x12, 0x4e, 0x93, 0x1b, 0xd9, 0xcc, 0x2e, 0xee, 0x27, 0xe4}},
     runtime_layouts},
    {CLR_RUNDOWN_PROVIDER, /* a669021c-c450-4609-a035-5af59af4df18 */
     {{0x1c, 0x02, 0x69, 0xa6, 0x50, 0xc4, 0x09, 0x46, 0xa0, 0x35, 0x5a, 0xf5, 0x9a, 0xf4, 0xdf, 0x18}},
     rundown_layouts},
    {"Microsoft-DotNETCore-SampleProfiler", /* 3c530d44-97ae-513a-1e6d-783e8f8e03a9 */
     {{0x44, 0x0d, 0x53, 0x3c, 0xae, 0x97, 0x3a, 0x51, 0x1e, 0x6d, 0x78, 0x3e, 0x8f, 0x8e, 0x03, 0xa9}},
     sampler_layouts},
};
/* clang-format on */

const char *clr_provider_name(const struct guid *guid)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++)
        if (guid_equal(guid, &providers[i].guid))
            return providers[i].name;
    return NULL;
}

static const struct layout *find_layout(const struct layout *layouts, uint32_t id, uint32_t version)
{
    const struct layout *found = NULL;
    for (const struct layout *layout = layouts; layout->name; layout++)
        if (layout->id == id && layout->version <= version)
            found = layout;
    return found;
}

static uint32_t count_fields(const struct layout *layout, uint32_t version)
{
    size_t step = LESSER(version - layout->version, COUNT_OF(layout->counts) - 1);
    while (step > 0 && layout->counts[step] == 0)
        step--;
    return layout->counts[step];
}

bool clr_describe(const char *provider, uint32_t id, uint32_t version, struct schema *description)
{
    const struct layout *layout = NULL;
    for (size_t i = 0; i < COUNT_OF(providers) && !layout; i++)
        if (text_same(provider, providers[i].name))
            layout = find_layout(providers[i].layouts, id, version);
    if (!layout)
        return false;
    description->name = layout->name;
    description->fields = layout->fields;
    description->field_count = count_fields(layout, version);
    return true;
}

bool clr_lacks_type_name(const struct schema *schema)
{
    enum { SAMPLED_HIGH = 20, FINALIZE_OBJECT = 29, SAMPLED_LOW = 32 };
    return (schema->id == SAMPLED_HIGH || schema->id == FINALIZE_OBJECT || schema->id == SAMPLED_LOW) &&
           text_same(schema->provider, CLR_PROVIDER) && schema_find_field(schema, "TypeName") < 0;
}
