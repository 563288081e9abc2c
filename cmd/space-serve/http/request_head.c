/* Access to a request's headers, route arguments and query parameters. */
#include "request.h"

#include <string.h>
#include <strings.h>

#include "base/percent_encoding.h"

const char *request_header(const struct request *request, const char *name)
{
	return headers_get(&request->head.headers, name);
}

const char *route_argument(const struct request *request, const char *name)
{
	return pairs_get(&request->arguments, name);
}

void query_parameters(const struct request *request, struct list *parameters)
{
	autolist struct list pairs = { 0 };

	list_split(&pairs, request->query, "&");
	for (size_t i = 0; i < pairs.count; i++) {
		char *value = pairs.items[i], *key = strsep(&value, "=");

		for (char *plus = value; plus && (plus = strchr(plus, '+'));)
			*plus = ' ';
		percent_decode(key);
		if (value)
			percent_decode(value);
		list_add_all(parameters, key, value ? value : "");
	}
}

void query_values(const struct request *request, const char *name, struct list *values)
{
	autolist struct list parameters = { 0 };

	query_parameters(request, &parameters);
	for (size_t i = 0; i < parameters.count; i += 2)
		if (same(parameters.items[i], name))
			list_add(values, parameters.items[i + 1]);
}

char *query_value(const struct request *request, const char *name)
{
	autolist struct list values = { 0 };

	query_values(request, name, &values);
	return values.count ? copy_string(values.items[0]) : NULL;
}

const char *request_bearer_token(const struct request *request)
{
	static const char scheme[] = "Bearer ";
	const char *value = request_header(request, "authorization");

	if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
		return NULL;
	value += strlen(scheme);
	return value + strspn(value, " ");
}

char *request_media_type(const struct request *request)
{
	const char *type = request_header(request, "content-type");
	char *media = type ? copy_bytes(type, strcspn(type, "; \t")) : copy_string("");

	lower_case(media);
	return media;
}
