#include "net/quic.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>

#define LONG_HEADER_BIT 0x80

/* A server accepts only the versions that it knows, so a client cannot choose one that hides it. */
static const struct version_range {
	uint32_t first, last;
} versions[] = {
	{ 0x00000001, 0x00000001 }, /* version 1, RFC 9000 */
	{ 0x6b3343cf, 0x6b3343cf }, /* version 2, RFC 9369 */
	{ 0x709a50c4, 0x709a50c4 }, /* the draft of version 2 */
	{ 0xff000000, 0xff0000ff }, /* the drafts of version 1 */
	{ 0x51303030, 0x51303939 }, /* Google's, "Q000" to "Q099" */
	{ 0x54303030, 0x54303939 }, /* Google's, "T000" to "T099" */
	{ 0xfaceb000, 0xfaceb0ff }, /* Meta's */
	{ 0xabcd0000, 0xabcd000f }, /* Microsoft's */
};

bool quic_has_long_header(const struct buf *datagram)
{
	uint32_t version;

	if (datagram->size < 1 + sizeof version || !((uint8_t)datagram->data[0] & LONG_HEADER_BIT))
		return false;
	memcpy(&version, datagram->data + 1, sizeof version);
	version = ntohl(version);
	for (size_t i = 0; i < COUNT(versions); i++)
		if (version >= versions[i].first && version <= versions[i].last)
			return true;
	return false;
}
