// usage: server ADDRESS:PORT CERTIFICATE KEY
//
// Streams as gRPC does: each line comes back at once, and the outcome is in the trailers.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net/http"
	"os"
)

func echo(response http.ResponseWriter, request *http.Request) {
	flush := response.(http.Flusher).Flush
	flush()
	for lines := bufio.NewScanner(request.Body); lines.Scan(); flush() {
		fmt.Fprintln(response, lines.Text())
	}
	response.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	response.Header().Set(http.TrailerPrefix+"X-Seen",
		fmt.Sprint(request.Proto, " te=", request.Header.Get("TE"), " sent=", request.Trailer.Get("X-Sent")))
}

func main() {
	log.Fatal(http.ListenAndServeTLS(os.Args[1], os.Args[2], os.Args[3], http.HandlerFunc(echo)))
}
