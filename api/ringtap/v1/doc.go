// Package ringtapv1 is the collector's gRPC services, generated from collector.proto and query.proto.
package ringtapv1

//go:generate sh -c "cd ../.. && go run github.com/bufbuild/buf/cmd/buf@v1.75.0 generate"
