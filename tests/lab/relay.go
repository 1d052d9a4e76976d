package lab

import (
	"crypto/tls"
	"io"
	"net"
)

// Relay listens at a loopback address and passes every connection on to target.
// With certificates it ends TLS, for which the embedded engine has no listener.
func Relay(addr, target string, certs *Certificates) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	if certs != nil {
		listener = tls.NewListener(listener,
			&tls.Config{Certificates: certs.Client.Certificates, MinVersion: tls.VersionTLS12})
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, target)
		}
	}()
	return listener, nil
}

func relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
