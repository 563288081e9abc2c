#include "policy/service_name.h"

#include <string.h>

#include "base/text.h"

/* space-gateway(8) has the same list. */
static const char *const prefixes[] = {
	"_autodiscover._tcp.", "_caldav._tcp.",
	"_caldavs._tcp.",      "_carddav._tcp.",
	"_carddavs._tcp.",     "_couchbase._tcp.",
	"_couchbases._tcp.",   "_dmarc.",
	"_etcd-client._tcp.",  "_etcd-client-ssl._tcp.",
	"_grpc_config.",       "_grpclb._tcp.",
	"_http._tcp.",	       "_https._tcp.",
	"_imap._tcp.",	       "_imaps._tcp.",
	"_kerberos.",	       "_kerberos._tcp.",
	"_kerberos._udp.",     "_ldap._tcp.",
	"_ldaps._tcp.",	       "_matrix._tcp.",
	"_matrix-fed._tcp.",   "_minecraft._tcp.",
	"_mongodb._tcp.",      "_mqtt._tcp.",
	"_mta-sts.",	       "_mysql._tcp.",
	"_mysqlx._tcp.",       "_pop3._tcp.",
	"_pop3s._tcp.",	       "_postgresql._tcp.",
	"_secure-mqtt._tcp.",  "_sip._tcp.",
	"_sip._udp.",	       "_sips._tcp.",
	"_stun._tcp.",	       "_stun._udp.",
	"_submission._tcp.",   "_submissions._tcp.",
	"_turn._tcp.",	       "_turn._udp.",
	"_turns._tcp.",	       "_xmpp-client._tcp.",
	"_xmpp-server._tcp.",
};

const char *service_name_domain(const char *name)
{
	for (size_t i = 0; i < COUNT(prefixes) && *name == '_'; i++)
		if (starts_with(name, prefixes[i]) && name[strlen(prefixes[i])] != '_')
			return name + strlen(prefixes[i]);
	return NULL;
}
