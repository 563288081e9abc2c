#include "http/basic.h"

#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

#include "base/own.h"

#define SCHEME "Basic "

char *basic_encode(const char *credentials)
{
	char *value = allocate(sizeof SCHEME + strlen(credentials) * 2 + 4);

	EVP_EncodeBlock((unsigned char *)stpcpy(value, SCHEME), (const unsigned char *)credentials,
			(int)strlen(credentials));
	return value;
}

char *basic_decode(const char *value)
{
	if (strncasecmp(value, SCHEME, strlen(SCHEME)) != 0)
		return NULL;
	value += strlen(SCHEME);

	autofree char *credentials = allocate(strlen(value) + 1);

	if (EVP_DecodeBlock((unsigned char *)credentials, (const unsigned char *)value,
			    (int)strlen(value)) < 0)
		return NULL;
	return take(credentials);
}
