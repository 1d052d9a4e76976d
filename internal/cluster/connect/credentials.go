package connect

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/serverconfig"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	maxSecretSize = 64_000
	maxPEMSize    = 4_000_000
)

// secret reads a file if one is named, and a variable otherwise.
func secret(file, variable string) (string, error) {
	if file == "" {
		return strings.TrimRight(os.Getenv(variable), "\r\n"), nil
	}
	data, err := text.ReadFile(file, maxSecretSize)
	// The name is left out, since it may be the secret itself, given by mistake.
	if failed, is := errors.AsType[*fs.PathError](err); is {
		return "", fmt.Errorf("the file given in place of %s cannot be read: %w", variable, failed.Err)
	}
	value := strings.TrimSpace(string(data))
	if err == nil && value == "" && strings.HasPrefix(variable, "KEEPERMIG_KEEPER") {
		err = fmt.Errorf("%s is empty; put the secret in it, or leave the flag out", file)
	}
	return value, err
}

// byEnsemble reads the values of a flag that takes FILE or NAME=FILE.
func byEnsemble(values []string) map[string]string {
	files := map[string]string{}
	for _, value := range values {
		name, file, named := strings.Cut(value, "=")
		if !named || strings.Contains(name, "/") {
			name, file = s3queue.DefaultKeeper, value
		}
		files[name] = file
	}
	return files
}

// keeperSecret returns an ensemble's identity or password: from its file, its variable or the server's config.
func keeperSecret(kind, ensemble string, files []string, configured serverconfig.Credential) (keeper.Secret, error) {
	variable := "KEEPERMIG_KEEPER_" + strings.ToUpper(kind)
	if ensemble != s3queue.DefaultKeeper {
		variable += "_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(ensemble))
	}
	given, err := secret(byEnsemble(files)[ensemble], variable)
	switch {
	case err != nil || given != "":
		return keeper.Secret(given), err
	case configured.Unknown != nil:
		return "", fmt.Errorf("%w; give the %s with --keeper-%[2]s-file %s=FILE or in %s",
			configured.Unknown, kind, ensemble, variable)
	}
	return configured.Value, nil
}

// TLSFiles names PEM files. CA may be a directory.
type TLSFiles struct{ CA, Cert, Key string }

func (f TLSFiles) load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		files, _ := filepath.Glob(filepath.Join(f.CA, "*"))
		config.RootCAs = x509.NewCertPool()
		found := false
		for _, file := range append(files, f.CA) {
			data, err := text.ReadFile(file, maxPEMSize)
			found = config.RootCAs.AppendCertsFromPEM(data) || found
			if err != nil && len(files) == 0 {
				return nil, err
			}
		}
		if !found {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", f.CA)
		}
	}
	if f.Cert == "" && f.Key == "" {
		return config, nil
	}
	cert, certErr := text.ReadFile(cmp.Or(f.Cert, f.Key), maxPEMSize)
	key, keyErr := text.ReadFile(cmp.Or(f.Key, f.Cert), maxPEMSize)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and its key cannot be used: %w", cmp.Or(f.Cert, f.Key), err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// keeperTLS builds the TLS config for Keeper from the server's <openSSL><client>. The flags override it.
func keeperTLS(flags TLSFiles, server serverconfig.TLS) (*tls.Config, error) {
	const hint = "; give the files with --keeper-ca, --keeper-cert and --keeper-key"
	if server.Unknown != nil && flags == (TLSFiles{}) {
		return nil, fmt.Errorf("%w%s", server.Unknown, hint)
	}
	files := flags
	files.CA = cmp.Or(flags.CA, server.CA)
	if flags.Cert == "" && flags.Key == "" {
		files.Cert, files.Key = server.Cert, server.Key
	}
	config, err := files.load()
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, hint)
	}
	if flags.CA != "" || (!server.NoVerification && server.VerifiesName) {
		return config, nil
	}
	// We trust what the server trusts: by default it checks the chain but not the host name.
	config.InsecureSkipVerify = true //nolint:gosec // the chain is verified below
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if server.NoVerification {
			return nil
		}
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	return config, nil
}
