// usage: client get|converse URL
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get(url string) {
	response, err := http.Get(url)
	check(err)
	body, err := io.ReadAll(response.Body)
	check(err)
	fmt.Printf("%s %d %s", response.Proto, response.StatusCode, body)
}

// Each line is sent only once the one before has come back, so buffering in either direction hangs.
func converse(url string) {
	body, sender := io.Pipe()
	request, err := http.NewRequest("POST", url, body)
	check(err)
	request.Header.Set("TE", "trailers")
	request.Trailer = http.Header{"X-Sent": {"all"}}
	response, err := http.DefaultClient.Do(request)
	check(err)
	fmt.Println(response.Proto, response.StatusCode)

	echoes := bufio.NewReader(response.Body)
	for _, word := range []string{"one", "two", "three"} {
		fmt.Fprintln(sender, word)
		echo, err := echoes.ReadString('\n')
		check(err)
		fmt.Print(echo)
	}
	sender.Close()
	_, err = io.Copy(os.Stdout, echoes)
	check(err)
	check(response.Trailer.Write(os.Stdout))
}

func main() {
	map[string]func(string){"get": get, "converse": converse}[os.Args[1]](os.Args[2])
}
