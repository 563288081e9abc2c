/*
 * AWS Signature Version 4, in its Authorization header form. A signing key is derived from the
 * secret access key, and is valid for only one day, region and service.
 */
#pragma once

#include "http/head.h"

#define AWS_PAYLOAD_HEADER "X-Amz-Content-Sha256"
#define AWS_HASH_SIZE 65 /* 64 hexadecimal digits and a NUL */

/* The strings are borrowed. */
struct aws_signer {
	const char *key_id;
	const char *session_token;	/* may be null */
	const char *region_and_service; /* such as "us-east-1/s3" */
	const char *signing_key;	/* in hexadecimal, for the day of `time_ms` */
	uint64_t time_ms;
};

void aws_derive_signing_key(const char *secret_key, const char *region_and_service,
			    uint64_t time_ms, char signing_key[AWS_HASH_SIZE]);
void aws_hash(const void *bytes, size_t size, char hash[AWS_HASH_SIZE]);
/* S3 signs paths differently, and accepts a payload that is not signed. */
bool aws_is_s3(const char *region_and_service);

/* Replaces the request's Authorization, X-Amz-Date and X-Amz-Security-Token headers. */
void aws_sign_request(const struct aws_signer *signer, const char *authority,
		      const char *payload_hash, struct http_head *head);
