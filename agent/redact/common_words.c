#include "redact/common_words.h"
#include <stddef.h>

const char *const common_words[] = {
    /* Grammar. */
    "a about above after again against all already also an and another any are as at be because been before being "
    "below between both but by can cannot could did do does due during each either every few for from had has have "
    "if in into is it its last least less many more most must new next no none nor not now of off on once one only "
    "or other out over per s same second should since so some still such t than that the their then there these this "
    "those through to too under until up very via was were when where whether which while with within without would "
    "yes yet ",
    /* What happens. */
    "abort aborted accept accepted access actively added allocate allowed argument arguments assertion attempt "
    "attempted attempting attempts authentication available bad began blocked broken busy call called calls canceled "
    "cancelled certificate changed closed closing collection complete completed configured connect connected "
    "connection connections contains convert correct corrupt crash crashed created critical currently deadlock debug "
    "delay deleted denied detected disposed domain done dropped duplicate elapsed elapsing element empty end ended "
    "entity environment error errors establish exceeded exception execute executed executing execution exhausted "
    "exist existing exists exit exited expected expired fail failed failfast failing failure failures false fatal "
    "fault finished fired forbidden forcibly foreign format found full given handled happened held httpclient hung "
    "idle incorrect increase index info information inner input instance internal invalid invoked issues killed "
    "known large level limit listening load loaded location lock locked longer lost made matching maximum minimum "
    "missing modified modules node null number object objects obtaining occurred ok open opened operation outside "
    "overflow packages parameter parse part passed peer pending performed period permission please pooled present "
    "previous prior process processing properly provided raise range reached read reading ready received recent "
    "recorded recording reference refused rejected relation remote repeated required reset resolve respond "
    "responding restart resulted retry returned rose running saved secure segmentation sending sent sequence set "
    "shutdown signal site size sleeping slow something space specified ssl stack start started starting state status "
    "stayed stop stopped stopping storage string succeeded supported syntax terminate terminated threw thrown time "
    "timed timeout times tls took trace traceback transport tried true unable unauthorized unavailable unexpected "
    "unhandled unique unknown unreachable use used using valid value violates wait waited waiting warn warning went "
    "write writing written wrong ",
    /* Things. */
    "account accounts address agent api app application assets auth auto bin buffer bytes cache cart catalog "
    "checkout client code command config constraint cpu css customer customers data database default dev device disk "
    "document documents dotnet download email endpoint etc event events file files find flightrec folder gc graphql "
    "handler health healthz heap home hook host html http https id images inet invoice invoices item items job js "
    "json kernel key lib line list local localhost log login logout logs memory message method metrics mnt name "
    "network opt order orders password path payment payments pid ping pipe pool port proc product products profile "
    "program query queue report reports request requests resource response result route rule run script search "
    "secret server service services session settings share snapshot socket source sql src srv static stream sys "
    "system table target task tcp temp thread threads tid tmp token transaction type udp unix upload url user users "
    "usr v1 v2 v3 var version windows worker www ",
    /* Methods and units. */
    "delete gb get head hours kb mb minutes ms ns options patch percent post put sec seconds us ",
    /* Folders of Windows. */
    "appdata harddiskvolume1 harddiskvolume2 harddiskvolume3 inetpub microsoft programdata system32 systemroot "
    "syswow64 ",
    NULL,
};
