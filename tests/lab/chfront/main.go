//go:build linux

// Command chfront is one lab replica: it serves ClickHouse's HTTP interface
// from chDB, the embedded build of the real engine, which has no listener.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	library := flag.String("library", "", "path of libchdb.so")
	dir := flag.String("dir", "", "data directory")
	config := flag.String("config", "", "server config file")
	listen := flag.String("listen", "", "address to serve on")
	host := flag.String("host", "", "host name to take; needs private UTS and mount namespaces")
	password := flag.String("password", "", "password that clients must give")
	cert := flag.String("cert", "", "PEM file with a certificate and its key, to serve HTTPS")
	flag.Parse()
	// A server ignores this signal. Left alone, a write to a Keeper that has gone would kill the engine.
	signal.Ignore(syscall.SIGPIPE)

	if *host != "" {
		if err := takeHostName(*host, *dir); err != nil {
			log.Fatal(err)
		}
	}
	eng, err := openEngine(*library, filepath.Join(*dir, "data"), *config)
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *listen, Handler: &front{engine: eng, password: *password}, ReadHeaderTimeout: time.Minute}
	if *cert != "" {
		log.Fatal(server.ListenAndServeTLS(*cert, *cert))
	}
	log.Fatal(server.ListenAndServe())
}

// takeHostName also lists the name in a private /etc/hosts, so that the
// engine never asks a DNS server about itself.
func takeHostName(host, dir string) error {
	hosts := filepath.Join(dir, "hosts")
	if err := os.WriteFile(hosts, []byte("127.0.0.1 localhost\n127.0.0.2 "+host+"\n"), 0o600); err != nil {
		return err
	}
	if err := syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount /etc/hosts: %w", err)
	}
	return syscall.Sethostname([]byte(host))
}
