#include "api/preview.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/records.h"
#include "api/sandbox_token.h"
#include "base/text.h"
#include "layout/layout.h"
#include "net/url.h"
#include "record/record.h"

/* Returns SECONDS.SIGNATURE. */
static char *link_token(const struct signer *signer, const char *sandbox, uint16_t port,
			uint64_t seconds)
{
	autofree char *purpose = format_string("%u %" PRIu64, port, seconds);

	return format_string("%" PRIu64 ".%s", seconds, signer_sign(signer, purpose, sandbox).text);
}

char *preview_url(const struct store *store, const char *origin, const char *sandbox, uint16_t port,
		  uint64_t expires_at, struct error *err)
{
	autofree char *saved_origin = api_value_load(store, PREVIEW_ORIGIN_FILE);
	autourl struct url url = { 0 };
	struct signer signer;

	if (!origin && !saved_origin) {
		error_set(err, STATUS_CONFLICT,
			  "the preview domain is unknown; run space-serve with --domain, "
			  "or use --origin");
		return NULL;
	}
	if (url_parse(origin ? origin : saved_origin, &url, err) < 0 ||
	    signer_load_or_create(store, &signer, err) < 0)
		return NULL;

	autofree char *token = link_token(&signer, sandbox, port, (expires_at + 999) / 1000);

	return format_string("%s://%u-%s.%s/?" PREVIEW_TOKEN "=%s", url.scheme, port,
			     sandbox + strlen(SANDBOX_ID_PREFIX), url.authority, token);
}

int preview_save_origin(const struct store *store, const char *origin, struct error *err)
{
	autofree char *saved_origin = api_value_load(store, PREVIEW_ORIGIN_FILE);

	return same_or_null(saved_origin, origin)
		       ? 0
		       : api_value_save(store, PREVIEW_ORIGIN_FILE, origin, err);
}

bool preview_token_valid(const struct store *store, const char *sandbox, uint16_t port,
			 const char *token)
{
	const uint64_t seconds = strtoull(token, NULL, 10);
	struct signer signer;

	if (!signer_load(store, &signer))
		return false;

	autofree char *expected = link_token(&signer, sandbox, port, seconds);

	return (seconds > realtime_ms() / 1000 && constant_time_equal(expected, token)) ||
	       sandbox_token_valid(store, TRAFFIC_PURPOSE, sandbox, token);
}
