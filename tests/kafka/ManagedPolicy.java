import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what managed services refuse: small segments, zstd, and a setting that they lack. */
public class ManagedPolicy implements CreateTopicPolicy {
  private static final long SMALLEST_SEGMENT = 52_428_800; // Confluent Cloud's

  public void validate(RequestMetadata request) {
    if (request.topic().startsWith("__")) {
      return; // Kafka's own
    }
    Map<String, String> settings = request.configs();
    String segment = settings.get("segment.bytes");
    if (segment != null && Long.parseLong(segment) < SMALLEST_SEGMENT) {
      throw new PolicyViolationException("segment.bytes must be at least " + SMALLEST_SEGMENT);
    }
    if (!settings.getOrDefault("compression.type", "gzip").equals("gzip")) {
      throw new PolicyViolationException("only gzip is supported");
    }
    if (settings.containsKey("segment.ms")) {
      throw new PolicyViolationException("segment.ms cannot be set");
    }
  }

  public void configure(Map<String, ?> settings) {}

  public void close() {}
}
