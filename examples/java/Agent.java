// An agent that publishes events and follows control with kafka-clients. Java 17.
//
//   mvn -q dependency:copy-dependencies
//   java -cp 'target/dependency/*' Agent.java [HOST:PORT] [TURNS] [ENV]

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Agent {
    static final String AGENT = "java-support";
    static final Map<String, Object> OWN_KNOBS = Map.of("examples", 1, "prompt", "v1");
    static final ObjectMapper JSON = new ObjectMapper();

    static volatile JsonNode action = JSON.createObjectNode();

    public static void main(String[] args) throws Exception {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
        String broker = args.length > 0 ? args[0] : "127.0.0.1:9092";
        int turns = args.length > 1 ? Integer.parseInt(args[1]) : 300;
        String prefix = args.length > 2 ? "trimtab." + args[2] : "trimtab";

        Thread follower = new Thread(() -> followControl(broker, prefix + ".control"));
        follower.setDaemon(true);
        follower.start();

        // Once it knows the topic, `send` only queues; max.block.ms bounds every other wait.
        Map<String, Object> config = Map.of("bootstrap.servers", broker, "max.block.ms", 5000);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            for (int done = 0; done < turns; done++) {
                // Keyed by agent, so that it lands in the agent's own partition.
                var record = new ProducerRecord<>(prefix + ".events", AGENT, takeTurn().toString());
                producer.send(record, (metadata, error) -> {
                    if (error != null) System.err.println("events: " + error);
                });
            }
        }
    }

    /** One reply, under one setting of the knobs. Gives its events. */
    static JsonNode takeTurn() throws InterruptedException, NoSuchAlgorithmException {
        String trace = UUID.randomUUID().toString(), conversation = UUID.randomUUID().toString();
        ObjectNode attributes = JSON.createObjectNode().put("task", "billing");

        JsonNode current = action, rollout = current.path("rollout");
        boolean live = now() < current.path("ts").asDouble() + current.path("ttl").asDouble();
        boolean steered = live && !current.path("shadow").asBoolean();
        ObjectNode knobs = JSON.valueToTree(OWN_KNOBS);
        if (steered) knobs.setAll((ObjectNode) current.get("knobs"));
        String arm = steered || (live && rollout.isObject()) ? "steered" : "unsteered";
        for (JsonNode earlier : rollout.path("beneath")) {
            if (share(earlier, attributes) == 1) knobs.setAll((ObjectNode) earlier.get("knobs"));
        }
        // A promotion, or a fallback that is serving, outlives the action. A trial does not.
        double share = share(rollout, attributes);
        boolean applies = live || share == 1 || rollout.path("state").asText().equals("serving");
        if (applies && point(rollout.path("name").asText(), conversation) < share) {
            knobs.setAll((ObjectNode) rollout.get("knobs"));
            arm = rollout.get("name").asText();
        }

        int examples = knobs.get("examples").asInt();
        double value = answerAndJudge(examples);
        System.out.printf(
                "examples=%d prompt=%s conversation=%s score=%.2f%n",
                examples, knobs.get("prompt").asText(), conversation, value);

        ObjectNode turn = event("turn", trace).put("arm", arm).put("conversation", conversation);
        turn.set("attributes", attributes);
        if (steered) turn.set("effort", current.get("effort"));
        ObjectNode score = event("score", trace).put("value", value).set("turn", turn.get("id"));
        return JSON.createArrayNode().add(turn).add(score);
    }

    /** Zero if there is no rollout. */
    static double share(JsonNode rollout, JsonNode attributes) {
        String value = attributes.path(rollout.path("by").asText("")).asText();
        return rollout.path("shares").path(value).asDouble(rollout.path("share").asDouble());
    }

    /** In [0, 1), and the same in every process and language. */
    static double point(String rollout, String conversation) throws NoSuchAlgorithmException {
        byte[] text = String.join("/", AGENT, rollout, conversation).getBytes(StandardCharsets.UTF_8);
        byte[] digest = MessageDigest.getInstance("SHA-256").digest(text);
        return Integer.toUnsignedLong(ByteBuffer.wrap(digest).getInt()) / Math.pow(2, 32);
    }

    /** Stands for the model and its judge: more examples give better answers. */
    static double answerAndJudge(int examples) throws InterruptedException {
        Thread.sleep(50);
        return 0.45 + 0.05 * examples + 0.05 * Math.random();
    }

    static ObjectNode event(String type, String trace) {
        return JSON.createObjectNode()
                .put("type", type)
                .put("agent", AGENT)
                .put("id", UUID.randomUUID().toString())
                .put("trace", trace)
                .put("ts", now());
    }

    /** The topic is compacted. Every instance reads it from the start, in no group. */
    static void followControl(String broker, String topic) {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", broker, "auto.offset.reset", "earliest", "allow.auto.create.topics", false);
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        while (true) {
            try {
                if (consumer.assignment().isEmpty()) {
                    Thread.sleep(200); // the topic exists once the service has started
                    consumer.assign(consumer.partitionsFor(topic).stream()
                            .map(each -> new TopicPartition(topic, each.partition()))
                            .toList());
                    continue;
                }
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    if (!AGENT.equals(record.key()) || record.value() == null) continue;
                    JsonNode next = JSON.readTree(record.value());
                    if (next.path("seq").asLong() > action.path("seq").asLong()) action = next;
                }
            } catch (KafkaException | JsonProcessingException | InterruptedException error) {
                System.err.println("control: " + error);
            }
        }
    }

    static double now() {
        return System.currentTimeMillis() / 1000.0;
    }
}
