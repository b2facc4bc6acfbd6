#include "redact/common_words.h"
#include <stddef.h>

const char *const common_words[] = {
    /* Grammar. */
    "a about above after again against all already also an and another any are as at be because been before being "
    "below between both but by can cannot could did do does due during each either every few for from had has have "
    "if in into is it its last least less many more most must new next no none nor not now of off on once one only "
    "or other out over per same second should since so some still such than that the their then there these this "
    "those through to too under until up very via was were when where whether which while with within without would "
    "yes yet s t ",
    /* What happens. */
    "abort aborted accept accepted access added allowed argument arguments attempt attempted attempts available bad "
    "began blocked broken busy call called calls canceled cancelled changed closed closing collection complete "
    "completed configured connect connected connection connections contains corrupt crash crashed created critical "
    "deadlock debug denied disposed done dropped duplicate elapsed elapsing element empty end ended error errors "
    "establish exceeded exception execute executed executing execution exhausted exist exists exit exited expected "
    "expired fail failed failing failure failures fatal finished fired forbidden format found full given handled "
    "held hung idle incorrect index info information inner input instance internal invalid killed known large limit "
    "listening load loaded lock locked long longer lost maximum minimum missing modified null number object "
    "obtaining occurred ok open opened operation outside overflow parameter pending period permission present prior "
    "process processing range reached read reading ready received recorded recording reference refused rejected "
    "remote required reset resolve responding retry returned rose running saved sending sent sequence set shutdown "
    "signal sleeping slow stack start started starting state status stayed stop stopped stopping string succeeded "
    "supported terminated threw thrown time timed timeout times took trace tried unable unauthorized unavailable "
    "unexpected unhandled unknown unreachable used valid value violates wait waited waiting warn warning write "
    "writing written true false ",
    /* Things. */
    "account accounts address agent api app application assets auth auto bin buffer bytes cache cart catalog "
    "checkout client code command config constraint cpu css customer customers data database default dev device "
    "disk document documents dotnet download email endpoint etc event events file files find flightrec folder gc "
    "graphql "
    "handler health healthz heap home hook host html http https id images inet invoice invoices item items job js "
    "json kernel key lib line list local localhost log login logout logs memory message method metrics mnt name "
    "network opt order orders password path payment payments pid ping pipe pool port proc product products profile "
    "program query queue report reports request requests resource response result route rule run script search "
    "secret server service services session settings share snapshot socket source sql src srv static stream sys "
    "system table target task tcp temp thread threads tid tmp token transaction type udp unix upload url user users "
    "usr v1 v2 v3 var version windows worker www ",
    /* Methods and units. */
    "get head post put patch delete options ns us ms sec seconds minutes hours kb mb gb percent ",
    /* Folders of Windows. */
    "appdata harddiskvolume1 harddiskvolume2 harddiskvolume3 inetpub microsoft programdata system32 systemroot "
    "syswow64 ",
    NULL,
};
