package collector

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// MaxRequest is the largest request that the service takes, in bytes.
const MaxRequest = 1 << 20

// Register puts the collector's service on a server, with health and reflection.
func (c *Collector) Register(server *grpc.Server) {
	api.RegisterCollectorServiceServer(server, c)
	status := health.NewServer()
	status.SetServingStatus(api.CollectorService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, status)
	reflection.Register(server)
}
