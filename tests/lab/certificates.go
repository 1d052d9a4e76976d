package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"path/filepath"
	"time"
)

// Certificates is a throw-away authority and one certificate that both
// servers and clients on loopback present. The strings name PEM files.
type Certificates struct {
	CA, Cert, Key string
	// Bundle holds the key and the certificate together.
	Bundle string
	Client *tls.Config
}

// NewCertificates writes fresh certificates into dir.
func NewCertificates(dir string) (*Certificates, error) {
	template := func(serial int64, name string) *x509.Certificate {
		return &x509.Certificate{
			SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
			KeyUsage: x509.KeyUsageDigitalSignature,
		}
	}
	ca, leaf := template(1, "lab authority"), template(2, "localhost")
	ca.IsCA, ca.KeyUsage = true, x509.KeyUsageCertSign
	leaf.DNSNames, leaf.IPAddresses = []string{"localhost"},
		[]net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(127, 0, 0, 11), net.IPv4(127, 0, 0, 12), net.IPv6loopback}
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}

	caPEM, caKey, err := issue(ca, ca, nil)
	if err != nil {
		return nil, err
	}
	certPEM, key, err := issue(leaf, ca, caKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caPEM)
	c := &Certificates{
		CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"),
		Bundle: filepath.Join(dir, "bundle.pem"),
		Client: &tls.Config{
			RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: "localhost",
			MinVersion: tls.VersionTLS12,
		},
	}
	return c, WriteFiles(dir, map[string]string{
		"ca.pem": string(caPEM), "cert.pem": string(certPEM), "key.pem": string(keyPEM),
		"bundle.pem": string(keyPEM) + string(certPEM),
	})
}

// issue signs cert with signer, or with its own new key if signer is nil.
func issue(cert, parent *x509.Certificate, signer *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = key
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, parent, &key.PublicKey, signer)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, err
}
